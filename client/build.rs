//! Links the unwinder into the command, and sends its math calls to `math.rs`. Loading `libgcc_s.so` and `libm.so` for
//! them would slow each hit.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    if std::env::var("CARGO_CFG_TARGET_ENV").is_ok_and(|library| library == "gnu") {
        for argument in ["-Wl,--whole-archive", "-lgcc_eh", "-Wl,--no-whole-archive"] {
            println!("cargo::rustc-link-arg-bins={argument}");
        }
        println!("cargo::rustc-link-arg-bins=-Wl,--wrap=log,--wrap=log2,--wrap=pow");
    }
}
