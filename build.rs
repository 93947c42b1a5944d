//! `include_dir!` can't tell Cargo about files that are added to the folders it embeds.

fn main() {
    for folder in ["assets/demo", "teams", "themes"] {
        println!("cargo::rerun-if-changed={folder}");
    }
    println!("cargo::rerun-if-changed=build.rs");
}
