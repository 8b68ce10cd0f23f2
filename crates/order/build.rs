//! Finds the hook's source, from which this crate includes the layout of the shared log.

fn main() -> Result<(), std::env::VarError> {
    let source = std::env::var("DEP_FLAREWALK_ORDER_HOOK_SOURCE")?;
    println!("cargo::rustc-env=HOOK_SOURCE={source}");
    println!("cargo::rerun-if-changed=build.rs");
    Ok(())
}
