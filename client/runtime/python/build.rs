//! Gives the library its name, so that what links it by its path does not record that path.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::rustc-link-arg-cdylib=-Wl,-soname,libkiln_python.so");
}
