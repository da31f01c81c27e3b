//! With the `torch` feature, lets the binary find libtorch where it was at build time.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    let is_linux = std::env::var("CARGO_CFG_TARGET_OS").is_ok_and(|os| os == "linux");
    if let Ok(folder) = std::env::var("DEP_TCH_LIBTORCH_LIB")
        && std::env::var_os("CARGO_CFG_UNIX").is_some()
    {
        println!("cargo::rustc-link-arg=-Wl,-rpath,{folder}");
        if is_linux {
            // No symbol of libtorch itself is used, but it is what loads the CUDA libraries.
            println!("cargo::rustc-link-arg=-Wl,--no-as-needed,-ltorch");
        }
    }
}
