fn main() {
    // Without this, a new file in either folder would not be embedded until something else changed.
    println!("cargo::rerun-if-changed=sqlite");
    println!("cargo::rerun-if-changed=postgres");
}
