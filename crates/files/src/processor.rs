//! Runs a hot loop on the instructions that nearly every x86 has, but that a portable build may not assume.

/// `work` and what it calls must be `#[inline(always)]`, or they are compiled only for the oldest processors.
#[inline]
pub(crate) fn with_best_instructions<T>(work: impl FnOnce() -> T) -> T {
    #[cfg(target_arch = "x86_64")]
    #[expect(unsafe_code, reason = "calls code for processor features once they have been detected")]
    if is_x86_feature_detected!("avx2")
        && is_x86_feature_detected!("bmi1")
        && is_x86_feature_detected!("lzcnt")
        && is_x86_feature_detected!("popcnt")
    {
        #[target_feature(enable = "avx2,bmi1,lzcnt,popcnt")]
        fn run<T>(work: impl FnOnce() -> T) -> T {
            work()
        }
        // SAFETY: all four features were detected above.
        return unsafe { run(work) };
    }
    work()
}
