//! What a crash of the compiler leaves the requester. It is made here, of the requester's own module and options, so no
//! daemon keeps any of it, and callers whose requests shared the crash get nothing of each other's.

use kiln::{Error, Fault, Request, printable};
use serde_json::Value;
use std::{
    fs::{self, File, Permissions},
    io::{self, Write},
    os::unix::fs::{OpenOptionsExt, PermissionsExt},
    path::{Path, PathBuf},
};

/// Where `error` is a crash, leaves a reproducer in a new temporary folder, and has the message name it.
pub fn leave(request: &Request, mut error: Error) -> Error {
    if error.fault == Fault::Crash {
        error.message += &match write(request, &error) {
            Ok(folder) => format!("\na reproducer is in {}", folder.display()),
            Err(why) => format!("\nno reproducer could be written: {why}"),
        };
    }
    error
}

fn write(request: &Request, error: &Error) -> io::Result<PathBuf> {
    let folder = tempfile::Builder::new()
        .prefix("kiln-crash-")
        .permissions(Permissions::from_mode(0o700))
        .tempdir()?;
    let extension = Path::new(request.module.name()).extension().and_then(|it| it.to_str());
    let is_plain = |it: &&str| it.len() <= 8 && it.chars().all(|c| c.is_ascii_alphanumeric());
    let input = extension.filter(is_plain).map_or("input".into(), |extension| format!("input.{extension}"));
    fs::write(folder.path().join(&input), request.module.bytes())?;

    let notes = error.diagnostics.iter().map(|it| it.message.as_str());
    let said = [error.message.as_str()].into_iter().chain(notes).flat_map(str::lines).map(printable);
    let said = Vec::from_iter(said).join("\n");
    fs::write(folder.path().join("crash.txt"), format!("kiln {}\n{said}\n", env!("CARGO_PKG_VERSION")))?;

    let arguments =
        shlex::try_join(arguments(request).iter().map(String::as_str)).map_err(io::Error::other)?;
    let script = format!(
        "#!/bin/sh\n\
         # Repeats the compile that crashed, and writes its IR up to the crash to stages/. Arguments go to kiln.\n\
         cd -- \"$(dirname -- \"$0\")\" || exit\n\
         exec \"${{KILN:-kiln}}\" compile {input} {arguments} -o output --dump-stages stages \"$@\"\n"
    );
    let mut file =
        File::options().write(true).create_new(true).mode(0o700).open(folder.path().join("repro.sh"))?;
    file.write_all(script.as_bytes())?;
    Ok(folder.keep())
}

/// Each option has the name of its flag.
fn arguments(request: &Request) -> Vec<String> {
    let mut arguments = vec![format!("--target={}", request.target), format!("--emit={}", request.kind)];
    let Ok(Value::Object(options)) = serde_json::to_value(&request.options) else { return arguments };
    for (name, value) in options {
        let flag = format!("--{}", name.replace('_', "-"));
        arguments.extend(match value {
            Value::Bool(true) => Some(flag),
            Value::Number(number) if name == "opt_level" || number.as_u64() != Some(0) => {
                Some(format!("{flag}={number}"))
            }
            Value::String(text) if !text.is_empty() => Some(format!("{flag}={text}")),
            Value::Array(numbers) if !numbers.is_empty() => {
                Some(format!("{flag}={}", Vec::from_iter(numbers.iter().map(Value::to_string)).join(",")))
            }
            _ => None,
        });
    }
    arguments
}
