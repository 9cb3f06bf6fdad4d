//! Does before any request what the first one would wait for: finding the assembler, pinning host
//! memory and mapping the device's.

use warpbox_runtime::{Arg, Limits, Pointer, Result, Runtime, Shape};

const PTX: &str = "
.version 7.0
.target sm_70
.address_size 64
.visible .entry warm(.param .u64 out) {
    .reg .b64 %address;
    ld.param.u64 %address, [out];
    st.global.u32 [%address], 1;
    ret;
}";

pub(super) async fn run(runtime: &Runtime) -> Result<()> {
    let tenant = runtime.tenant(Limits::default());
    let kernel = tenant.module_from_ptx("warm", PTX).await?.kernel("warm").await?;
    let buffer = tenant.buffer_from_bytes(&[0; 4]).await?;
    kernel
        .launch(
            Shape { grid: [1; 3], block: [1; 3], shared_bytes: 0 },
            &[Arg::Pointer(Pointer { target: &buffer, offset: 0 })],
        )
        .await?;
    buffer.read(0, 4).await.map(drop)
}
