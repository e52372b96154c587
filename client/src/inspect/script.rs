//! `replay.sh`. A server names a tool and its settings, and the commands are written here.

use kiln_proto::v1::StockRun;
use std::collections::HashMap;

const HEAD: &str = r#"#!/bin/sh
# Repeats each of upstream's stages under its stock tool, on the IR that kiln gave it. The results go to stock/, under the
# names of kiln's own. They may differ from those, since stock tools fold ops that kiln leaves alone.
: "${MLIR_OPT:=mlir-opt-22}" "${MLIR_TRANSLATE:=mlir-translate-22}" "${OPT:=opt-22}" "${LLC:=llc-22}"
cd -- "$(dirname -- "$0")" || exit
status=0

# kiln does not verify between passes either, and repairs some of what they leave.
mlir_opt() {
    "$MLIR_OPT" --allow-unregistered-dialect --verify-each=0 --mlir-very-unsafe-disable-verifier-on-parsing "$@"
}

mlir_translate() {
    "$MLIR_TRANSLATE" --allow-unregistered-dialect "$@"
}

stage() {
    output=stock/$1
    shift
    echo "$output"
    mkdir -p "${output%/*}" && "$@" -o "$output" || { echo "failed: $*" >&2; status=1; }
}

"#;

#[derive(Default)]
pub struct Script(String);

impl Script {
    /// `latest` has a path for each language, and `stem` is the result's without its extension.
    pub fn add(&mut self, stock: &StockRun, latest: &HashMap<String, String>, stem: &str) {
        let StockRun { tool, passes, triple, processor, features, opt_level } = stock;
        let machine = |more: [String; 2]| {
            let own =
                [format!("-mtriple={triple}"), format!("-mcpu={processor}"), format!("-mattr={features}")];
            [&own[..], &more].concat()
        };
        let (command, reads, writes, arguments) = match tool.as_str() {
            "mlir-opt" => ("mlir_opt", "mlir", "mlir", vec![format!("--pass-pipeline={passes}")]),
            "mlir-translate" => ("mlir_translate", "mlir", "ll", vec!["--mlir-to-llvmir".into()]),
            "opt" => (r#""$OPT""#, "ll", "ll", machine([format!("-passes={passes}"), "-S".into()])),
            "llc" => {
                let writes = if triple.starts_with("nvptx") { "ptx" } else { "s" };
                (
                    r#""$LLC""#,
                    "ll",
                    writes,
                    machine([format!("-O{opt_level}"), "-relocation-model=pic".into()]),
                )
            }
            // A later release may know more.
            _ => return,
        };
        let Some(input) = latest.get(reads) else { return };
        let quote =
            |word: &String| shlex::try_quote(&word.replace('\0', "")).unwrap_or_default().into_owned();
        let arguments = Vec::from_iter(arguments.iter().map(quote)).join(" ");
        self.0 += &format!("stage {stem}.{writes} {command} {input} {arguments}\n");
    }

    pub fn text(&self) -> String {
        format!("{HEAD}{}\nexit $status\n", self.0)
    }
}
