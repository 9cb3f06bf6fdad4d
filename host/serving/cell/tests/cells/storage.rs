//! Deployed files, the store, and the quota.

use std::time::Duration;

use crate::rig::*;

const MIB: u64 = 1 << 20;

#[tokio::test]
async fn a_version_reads_its_own_files_and_no_others() {
    let rig = Rig::new().await;
    let mut user = rig.user("a");
    let mut other = rig.user("b");
    user.function.files.insert("in/abc".into(), rig.file("one", b"abc"));
    other.function.files.insert("else".into(), rig.file("two", b"else"));
    assert_eq!(user.get("read?path=in/abc").await, "abc");
    assert_eq!(user.get("load?path=/in/abc&offset=1&size=1").await, "1 98");
    for path in ["in/abc", "new"] {
        assert_has(&user.get(&format!("write?path={path}")).await, "os error");
    }
    assert_has(&other.get("load?path=in/abc").await, "error[not-found]");
    assert_has(&user.get("load?path=../../../one").await, "error[access-denied]");
    assert_has(&user.get("read?path=../../../one").await, "os error");
    assert_has(&rig.user("a").get("load?path=in/abc").await, "error[access-denied]");
}

#[tokio::test]
async fn a_file_is_loaded_once_and_kept_until_its_version_is_retired() {
    let rig = Rig::new().await;
    let mut user = rig.user("a");
    let size = 9 * MIB;
    user.function.files.insert("weights".into(), rig.file("weights", &vec![2; size as usize]));
    let calls: Vec<_> = (0..4).map(|_| user.begin("load?path=weights")).collect();
    for call in calls {
        assert_eq!(call.await.unwrap().unwrap(), format!("{size} {}", 2 * size));
    }
    assert_eq!((user.usage().bytes_uploaded, user.usage().gpu_memory), (size, size));
    rig.cells.retire(user.function.version);
    user.holds(0).await;
    assert_eq!(user.get("load?path=weights&size=3").await, "3 6");
}

#[tokio::test]
async fn keys_belong_to_one_version_and_never_hold_spoiled_bytes() {
    let rig = Rig::new().await;
    let user = rig.user("a");
    assert_eq!(user.get("put?key=k&value=7").await, "kept");
    assert_eq!(user.get("get?key=k").await, "7");
    assert_eq!(rig.user("a").get("get?key=k").await, "none");
    assert_eq!(rig.user("b").get("get?key=k").await, "none");
    assert_has(&user.get("get?key=k&write=1").await, "error[access-denied]");
    assert_has(&user.get(&format!("put?key={}", "k".repeat(1025))).await, "error[invalid-argument]");
    assert_has(&user.get("put?key=k&spoiled=1").await, "error[kernel-fault]");
    assert_eq!(user.get("get?key=k").await, "none");

    user.get("put?key=k").await;
    rig.cells.forget("a");
    assert!(!rig.cells.usage().contains_key("a"));
    assert_eq!(user.get("get?key=k").await, "none");
}

#[tokio::test]
async fn a_short_quota_drops_the_oldest_entries() {
    let rig = Rig::new().await;
    let mut user = rig.user("a");
    user.tenant.gpu_memory = 4 * MIB;
    for route in
        ["put?key=a&bytes=1048576", "put?key=b&bytes=1048576", "get?key=a", "hold?bytes=3145728&ms=0"]
    {
        user.get(route).await;
    }
    assert_has(&user.get("hold?bytes=4194305").await, "error[quota-exceeded]");
    assert_eq!([user.get("get?key=a").await, user.get("get?key=b").await], ["1", "none"]);
    assert_eq!(user.get("fill").await, (4 * MIB).to_string());
    user.holds(0).await;
}

#[tokio::test]
async fn an_idle_function_loses_what_it_stored() {
    let rig = Rig::with(|options| options.limits.idle_time = Duration::from_millis(1)).await;
    let user = rig.user("a");
    assert_eq!(user.get("put?key=k").await, "kept");
    user.holds(0).await;
    assert_eq!(user.get("get?key=k").await, "none");
}
