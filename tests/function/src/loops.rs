//! A kernel that takes long to prove. The tests of remote devices use this file too.

/// A module with a kernel `loops(out, n)`, which stores 7 in the first word of `out`. Then it skips `count` loops up
/// to `n`, by a test of floats. The prover cannot follow that and walks them all, while an assembler, which would
/// take minutes over them, drops them.
pub fn kernel_of_loops(count: u64) -> String {
    let one_loop = |label: u64| {
        format!(
            "mov.u32 %i, %tid.x; L{label}: mad.wide.s32 %at, %i, 4, %out; st.global.u32 [%at], %i; \
             add.s32 %i, %i, 32; setp.lt.s32 %more, %i, %n; @%more bra L{label};\n"
        )
    };
    let loops: String = (0..count).map(one_loop).collect();
    format!(
        ".version 8.0\n.target sm_70\n.address_size 64\n.entry loops(.param .u64 out, .param .s32 n) {{
        .reg .b32 %n, %i; .reg .b64 %out, %at; .reg .pred %more, %skips; .reg .f32 %one;
        ld.param.u64 %out, [out]; ld.param.s32 %n, [n]; st.global.u32 [%out], 7;
        mov.f32 %one, 0f3F800000; setp.gt.f32 %skips, %one, 0f00000000; @%skips bra END;
        {loops} END: ret; }}"
    )
}
