//! Cells that fail, and tenants that move between them.

use std::time::Duration;

use rustix::process::Signal;
use warpbox_cell::CellKind::{Dedicated, Shared, Spare, Suspect};
use warpbox_cell::{Cells, ErrorKind, Event, Isolation};

use crate::rig::*;

fn moves(rig: &Rig) -> Vec<(String, bool)> {
    rig.events(|event| match event {
        Event::TenantMoved { tenant, is_alone, .. } => Some((tenant.clone(), *is_alone)),
        _ => None,
    })
}

fn culprits(event: &Event) -> Option<Option<String>> {
    if let Event::CellLost { culprit, .. } = event { Some(culprit.clone()) } else { None }
}

#[tokio::test]
async fn a_killed_cell_gives_way_to_its_spare_and_nothing_is_replayed() {
    let rig = Rig::with(|options| options.spares = 1).await;
    let user = rig.user("a");
    let spare = rig.cell(Spare).await;
    user.get("check").await;
    let call = user.begin("hold?ms=3600000");
    let stream = user.open("stream").await.unwrap();
    rig.logged("holding").await;
    signal(&rig.cell(Shared).await, Signal::KILL);
    assert_eq!(call.await.unwrap().unwrap_err().code(), "device-lost");
    assert_eq!(text(stream).await.unwrap_err().code(), "device-lost");

    assert_eq!(user.get("check").await, "ok 0");
    assert_eq!(rig.cell(Shared).await.id, spare.id);
    assert_ne!(rig.cell(Spare).await.id, spare.id);
    user.holds(0).await;
    assert_eq!((user.usage().launches, rig.log().len(), moves(&rig)), (2, 1, vec![]));
}

#[tokio::test]
async fn a_silent_cell_is_replaced() {
    let rig = Rig::with(|options| options.cell_silence = Duration::from_secs(3)).await;
    let user = rig.user("a");
    let stuck = rig.cell(Shared).await;
    signal(&stuck, Signal::STOP);
    assert_eq!(user.fails("check").await.kind, ErrorKind::DeviceLost);
    assert_eq!(user.get("check").await, "ok 0");
    until("it is killed", || !is_alive(&stuck)).await;
}

#[tokio::test]
async fn a_cell_that_keeps_failing_is_started_less_often() {
    let rig = Rig::new().await;
    let user = rig.user("a");
    for _ in 0..8 {
        let cell = rig.cell(Shared).await;
        signal(&cell, Signal::KILL);
        until("its loss is seen", || rig.cells.status().iter().all(|other| other.id != cell.id)).await;
    }
    assert_has(&user.fails("check").await.message, "keeps failing");
    assert!(!rig.cells.is_ready());
}

#[tokio::test]
async fn a_culprit_stays_alone_for_a_while_with_the_guard_on() {
    let rig = Rig::with(|options| options.suspect_stay = Duration::from_secs(4)).await;
    let culprit = rig.user("a");
    let bystander = rig.user("b");
    bystander.get("check").await;
    let call = culprit.begin("sleep");
    rig.logged("sleeping").await;
    signal(&rig.cell(Shared).await, Signal::ABORT);
    assert_eq!(call.await.unwrap().unwrap_err().kind, ErrorKind::DeviceLost);

    assert_has(&culprit.get("fault").await, "error[kernel-fault]");
    assert_eq!(bystander.get("check").await, "ok 0");
    assert_eq!(rig.kinds(), [(Shared, None), (Suspect, Some("a".into()))]);
    until("its stay is over", || rig.kinds() == [(Shared, None)]).await;
    assert_eq!(culprit.get("check").await, "ok 0");
    assert_eq!(moves(&rig), [("a".into(), true), ("a".into(), false)]);
}

#[tokio::test]
async fn a_kernel_that_outlasts_its_cancellation_is_blamed_for_the_cell() {
    let rig = Rig::with(|options| options.limits.run.cancel_grace = Some(Duration::ZERO)).await;
    let mut culprit = rig.user("a");
    let bystander = rig.user("b");
    let call = bystander.begin("sleep");
    rig.logged("sleeping").await;
    culprit.tenant.kernel_timeout = Duration::from_millis(100);
    // Even with no grace, a kernel may stop before the runtime next looks.
    for attempt in 0.. {
        assert!(attempt < 100, "the cell is never lost");
        if culprit.call("hang").await.is_err() {
            break;
        }
    }
    until("it is moved", || !moves(&rig).is_empty()).await;
    assert_eq!(call.await.unwrap().unwrap_err().kind, ErrorKind::DeviceLost);
    assert_eq!((rig.events(culprits), moves(&rig)), (vec![Some("a".into())], vec![("a".into(), true)]));
    assert_eq!(bystander.get("check").await, "ok 0");
}

#[tokio::test]
async fn a_dedicated_cell_that_crashes_is_replaced_and_harms_no_other() {
    let rig = Rig::new().await;
    let mut user = rig.user("a");
    let shared = rig.cell(Shared).await;
    user.tenant.isolation = Isolation::Dedicated;
    let call = user.begin("sleep");
    rig.logged("sleeping").await;
    signal(&rig.cell(Dedicated).await, Signal::ABORT);
    assert_eq!(call.await.unwrap().unwrap_err().kind, ErrorKind::DeviceLost);
    assert_eq!(user.get("check").await, "ok 0");
    assert_eq!((rig.cell(Shared).await.id, moves(&rig)), (shared.id, vec![]));
}

#[tokio::test]
async fn cells_end_with_the_last_handle() {
    let rig = Rig::new().await;
    let cell = rig.cell(Shared).await;
    let unread = rig.user("a").open("stream").await.unwrap();
    drop(rig);
    until("it is killed", || !is_alive(&cell)).await;
    assert_eq!(text(unread).await.unwrap_err().kind, ErrorKind::Cancelled);
}

#[tokio::test]
async fn long_blocks_move_their_tenant_and_no_other() {
    let rig = Rig::new().await;
    let mut user = rig.user("a");
    let bystander = rig.user("b");
    user.tenant.kernel_timeout = Duration::from_secs(2);
    let call = user.begin("hang");
    rig.logged("hanging").await;
    assert_eq!(bystander.get("check").await, "ok 0");
    assert_has(&call.await.unwrap().unwrap(), "error[timed-out]");
    until("it is moved", || !moves(&rig).is_empty()).await;
    assert_eq!([user.get("check").await, bystander.get("check").await], ["ok 0", "ok 0"]);
    assert_eq!(rig.kinds(), [(Shared, None), (Suspect, Some("a".into()))]);
}

#[tokio::test]
async fn a_tenant_in_two_cells_has_one_quota() {
    let rig = Rig::new().await;
    let mut user = rig.user("a");
    user.tenant.gpu_memory = 8 << 20;
    let left_behind = user.begin("hold?bytes=5242880&ms=3600000");
    rig.logged("holding").await;
    user.tenant.isolation = Isolation::Dedicated;
    assert_eq!(user.get("fill").await, (3 << 20).to_string());
    left_behind.abort();
    rig.idle().await;
    assert_eq!(user.get("fill").await, (8 << 20).to_string());
}

#[tokio::test]
async fn dedicated_cells_are_few_and_go_with_the_permission() {
    let rig = Rig::with(|options| options.dedicated_cells = 1).await;
    let mut first = rig.user("a");
    let mut second = rig.user("b");
    first.tenant.isolation = Isolation::Dedicated;
    second.tenant.isolation = Isolation::Dedicated;
    assert_has(&first.get("limits").await, "dedicated: true");
    let busy = first.begin("sleep");
    rig.logged("sleeping").await;
    assert_has(&second.fails("hello").await.message, "`dedicated-cells`");

    busy.abort();
    first.tenant.isolation = Isolation::Shared;
    assert_has(&first.get("limits").await, "dedicated: false");
    until("its cell is ended", || rig.kinds().len() == 1).await;
    assert_eq!(second.get("check").await, "ok 0");
    assert_eq!(rig.kinds(), [(Shared, None), (Dedicated, Some("b".into()))]);
}

#[tokio::test]
async fn losing_one_device_fails_only_its_own_tenants() {
    let rig = Rig::with(|options| options.devices = vec!["cpu".into(), "cpu".into()]).await;
    let first = rig.user("a");
    let second = rig.user("b");
    first.get("put?key=k").await;
    second.get("put?key=k").await;
    signal(&rig.cell(Shared).await, Signal::KILL);
    first.holds(0).await;
    assert_eq!([first.get("get?key=k").await, second.get("get?key=k").await], ["none", "1"]);
}

#[tokio::test]
async fn a_shutdown_lets_requests_end_and_leaves_nothing() {
    let rig = Rig::new().await;
    let user = rig.user("a");
    let cell = rig.cell(Shared).await;
    let brief = user.begin("hold?ms=200");
    let endless = user.begin("sleep");
    rig.logged("holding").await;
    rig.logged("sleeping").await;
    tokio::select! {
        biased;
        () = rig.cells.shutdown(Duration::from_secs(3600)) => panic!("it should wait"),
        answer = brief => assert_eq!(answer.unwrap().unwrap(), "held"),
    }
    assert_eq!(user.fails("hello").await.kind, ErrorKind::Unavailable);
    rig.cells.shutdown(Duration::ZERO).await;
    assert_eq!(endless.await.unwrap().unwrap_err().kind, ErrorKind::Cancelled);
    assert!(!is_alive(&cell) && !rig.folder.path().join("scratch").exists());
}

#[tokio::test]
async fn a_cell_that_cannot_start_says_why() {
    let folder = tempfile::tempdir().unwrap();
    let mut tiny = options(&folder);
    let mut missing = options(&folder);
    tiny.devices = vec!["cpu,memory=1B".into()];
    missing.program = folder.path().join("missing");
    for (options, words) in [(tiny, "needs at least"), (missing, "cannot start")] {
        assert_has(&Cells::start(options).await.err().unwrap().message, words);
    }
}
