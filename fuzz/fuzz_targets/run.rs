#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    _ = tidemill_fuzz::run(bytes);
});
