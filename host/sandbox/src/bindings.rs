//! The code that wasmtime generates from the WIT.

wasmtime::component::bindgen!({
    path: "../../wit",
    world: "job",
    imports: { default: trappable },
    // An epoch cannot interrupt a guest that sleeps in WASI, but its future can be dropped.
    exports: { default: async },
});
