//! The runtimes that parallel code for the CPU calls.

use crate::v1;

/// A name, how its symbols start, and the stock libraries that have them.
const RUNTIMES: [(&str, &[&str], &[&str]); 2] = [
    ("async", &["mlirAsyncRuntim"], &["libmlir_async_runtime.so"]),
    ("openmp", &["GOMP_", "omp_"], &["libgomp.so.1", "libomp.so.5"]),
];

/// Those that an artifact with these undefined symbols needs.
pub fn runtimes(undefined: &[String]) -> Vec<v1::Runtime> {
    let described = RUNTIMES.into_iter().map(|(name, starts, libraries)| {
        let own = undefined.iter().filter(|symbol| starts.iter().any(|start| symbol.starts_with(start)));
        v1::Runtime {
            name: name.into(),
            symbols: own.cloned().collect(),
            libraries: libraries.iter().map(ToString::to_string).collect(),
        }
    });
    described.filter(|runtime| !runtime.symbols.is_empty()).collect()
}
