//! MLIR allows any text as a name, and C does not.

use std::collections::HashSet;

/// What C, C++ or their compilers' default modes have a use for, in lower case.
const RESERVED: &str = "alignas alignof and and_eq asm auto bitand bitor bool break case catch char class co_await \
    co_return co_yield compl concept const const_cast consteval constexpr constinit continue decltype default delete \
    do double dynamic_cast else enum explicit export extern false float for friend goto if inline int linux long main \
    mutable namespace new noexcept not not_eq nullptr operator or or_eq private protected public register \
    reinterpret_cast requires restrict return short signed sizeof static static_assert static_cast std struct switch \
    template this thread_local throw true try typedef typeid typename typeof typeof_unqual union unix unsigned using \
    virtual void volatile while xor xor_eq";

/// The identifiers of one header.
pub struct Names {
    taken: HashSet<String>,
}

impl Names {
    /// No name that is made up will be one of `symbols`.
    pub fn new<'a>(symbols: impl Iterator<Item = &'a String>) -> Names {
        Names { taken: symbols.cloned().collect() }
    }

    pub fn macro_prefix(&mut self, kernel: &str) -> String {
        self.fresh(format!("KILN_{}", identifier(kernel).to_uppercase()))
    }

    /// Declares `symbol`: by its own name, or else by another with a label for the linker.
    pub fn prototype(&mut self, result: &str, symbol: &str, parameters: &str) -> String {
        let parameters = if parameters.is_empty() { "void" } else { parameters };
        if is_usable(symbol) {
            return format!("{result} {symbol}({parameters});\n");
        }
        let is_label = symbol.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_')
            && symbol.chars().all(|c| c.is_ascii_alphanumeric() || "_.$".contains(c));
        if !is_label {
            return comment("C cannot spell this name; look it up with dlsym.");
        }
        let alias = self.fresh(format!("kiln_fn_{}", identifier(symbol)));
        format!("{result} {alias}({parameters}) __asm__(\"{symbol}\");\n")
    }

    pub fn fresh(&mut self, wanted: String) -> String {
        let mut names = [wanted.clone()].into_iter().chain((2..).map(|n| format!("{wanted}_{n}")));
        names.find(|name| self.taken.insert(name.clone())).expect("the numbers do not run out")
    }
}

/// `text` with `_` for each character that an identifier cannot have.
pub fn identifier(text: &str) -> String {
    text.chars().map(|c| if c.is_ascii_alphanumeric() { c } else { '_' }).collect()
}

fn is_usable(name: &str) -> bool {
    // These are how the names of compilers, of <stdint.h> and of this header begin and end.
    let is_theirs = (name.starts_with('_') && !name.starts_with("_mlir_"))
        || ["KILN_", "kiln_memref", "kiln_results"].iter().any(|start| name.starts_with(start))
        || ["_t", "_C", "_MIN", "_MAX", "_WIDTH"].iter().any(|end| name.ends_with(end));
    name.starts_with(|c: char| !c.is_ascii_digit())
        && identifier(name) == name
        && !is_theirs
        && !RESERVED.split(' ').any(|word| word == name)
}

/// One line that stays a comment, whatever `text` holds.
pub fn comment(text: &str) -> String {
    let printable =
        |c: char| if c == ' ' || c.is_ascii_graphic() { c.into() } else { c.escape_default().to_string() };
    let text: String = text.chars().map(printable).collect();
    format!("/* {} */\n", text.replace("*/", "* /").replace("/*", "/ *"))
}
