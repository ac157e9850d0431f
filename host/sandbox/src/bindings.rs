//! The code that wasmtime generates from the WIT. Only that for the exports is used.

wasmtime::component::bindgen!({
    path: "../../wit",
    world: "job",
    // An epoch cannot interrupt a guest that sleeps in WASI, but its future can be dropped.
    exports: { default: async },
});
