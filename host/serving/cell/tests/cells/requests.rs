//! What one request gets, and what stops it.

use std::time::Duration;

use bytes::Bytes;
use http::Request;
use http_body_util::{BodyExt, Channel};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use warpbox_cell::{BoxError, ErrorKind, Stream};

use crate::rig::*;

#[tokio::test]
async fn the_example_answers() {
    let rig = Rig::new().await;
    let mut user = rig.user("a");
    user.function.component = blob(guest("saxpy_http"));
    for (input, status, output) in [("1 2 3", 200, "5 8 11\n"), ("", 200, "\n"), ("one", 400, "send numbers")]
    {
        let response = user.send(Request::post("/").body(body(input)).unwrap()).await.unwrap();
        assert_eq!(response.status(), status);
        assert!(text(response).await.unwrap().starts_with(output));
    }
}

#[tokio::test]
async fn each_request_starts_afresh() {
    let rig = Rig::new().await;
    let user = rig.user("a");
    for _ in 0..2 {
        assert_has(&user.get("fault").await, "error[kernel-fault]");
        assert_eq!(user.get("check?seed=7").await, "ok 7");
        assert_eq!(user.get("visits").await, "1");
        assert_eq!(user.get("variable?add=5").await, "5");
        assert_eq!(user.get("leftovers").await, "0");
    }
    user.holds(0).await;
    assert_eq!(user.usage().launches, 8);
}

#[tokio::test]
async fn the_guest_sees_the_request_as_it_was_sent() {
    let rig = Rig::new().await;
    let request = |host| {
        Request::patch("/a/request?b=%20").header("host", host).header("x", "1").header("x", &b"\xff"[..])
    };
    let seen = rig.user("a").send(request("a.test:81").body(body("")).unwrap()).await.unwrap();
    assert_eq!(text(seen).await.unwrap(), "PATCH http://a.test:81/a/request?b=%20\nx: 1\nx: \\xff\n");
    let refused = rig.user("a").send(request("a b").body(body("")).unwrap()).await.unwrap_err();
    assert_eq!(refused.kind, ErrorKind::Invalid);
}

#[tokio::test]
async fn bodies_stream_both_ways() {
    let rig = Rig::new().await;
    let user = rig.user("a");
    let (mut sender, upload) = Channel::<Bytes, BoxError>::new(1);
    let mut echo = user.send(Request::post("/echo").body(upload.boxed_unsync()).unwrap()).await.unwrap();
    for round in 0..20 {
        sender.send_data(round.to_string().into()).await.unwrap();
        assert_eq!(echo.frame().await.unwrap().unwrap().into_data().unwrap(), round.to_string());
    }
    sender.abort("the client hung up".into());
    assert_eq!(text(echo).await.unwrap_err().kind, ErrorKind::Failed);

    let large: String = (0..500_000).map(|number| number.to_string()).collect();
    let echo = user.send(Request::post("/echo").body(body(large.clone())).unwrap()).await.unwrap();
    assert!(text(echo).await.unwrap() == large);
    assert_eq!(user.fails("stream?bytes=1000000&panic=1").await.kind, ErrorKind::Failed);
}

#[tokio::test]
async fn a_caller_that_leaves_stops_the_guest_and_its_kernel() {
    let rig = Rig::with(|options| options.limits.cell_requests = 4).await;
    let user = rig.user("a");
    let other = rig.user("b");
    let unread = user.open("stream").await.unwrap();
    let mut calls = vec![user.begin("spin?gpu=1"), user.begin("sleep?gpu=1")];
    rig.logged("spinning").await;
    rig.logged("sleeping").await;
    assert_eq!(other.get("check").await, "ok 0");
    calls.push(other.begin("hold?ms=3600000"));
    rig.logged("holding").await;
    assert_has(&other.fails("check").await.message, "`cell-requests`");

    drop(unread);
    for call in &calls {
        call.abort();
    }
    rig.idle().await;
    user.holds(0).await;
    other.holds(0).await;
}

#[tokio::test]
async fn a_guest_is_stopped_at_its_limits() {
    let rig = Rig::new().await;
    let mut user = rig.user("a");
    user.tenant.guest_memory = 16 << 20;
    assert_has(&user.fails("grow").await.message, "`guest-memory`");
    assert_eq!(user.fails("recurse").await.kind, ErrorKind::Failed);
    rig.logged("its stack has probably overflowed").await;
    assert!(!user.fails("panic").await.message.contains("as asked"));
    rig.logged("as asked").await;

    user.tenant.kernel_timeout = Duration::from_millis(50);
    assert_has(&user.get("hang").await, "error[timed-out]");
    user.tenant.kernel_timeout = Duration::from_secs(3600);
    user.tenant.request_timeout = Duration::from_millis(100);
    for route in ["spin?gpu=1", "sleep?gpu=1", "flood", "hang", "stream"] {
        assert_eq!(user.fails(route).await.status(), 504, "{route}");
    }
    user.holds(0).await;
}

#[tokio::test]
async fn output_is_labelled_masked_and_cut() {
    let rig = Rig::with(|options| options.limits.run.request_output = Some(6400)).await;
    let mut user = rig.user("a");
    user.function.secrets.insert("KEY".into(), "sesame".into());
    assert_eq!(user.get("env?name=KEY").await, "sesame");
    assert_has(&user.get("env?name=PATH").await, "not found");
    for (route, stream, words) in [
        ("log?text=open-&env=KEY&stderr=1", Stream::Stderr, "open-***"),
        ("printf?value=9", Stream::Kernel, "the kernel says 9"),
        ("fault?unseen=1", Stream::Host, "never looked at: error[kernel-fault]"),
        ("log?text=again&count=5000", Stream::Host, "`request-output`"),
    ] {
        user.get(route).await;
        let line = rig.logged(words).await;
        assert_eq!((&*line.tenant, &line.request[1..], line.stream), ("a", route, stream));
    }
    assert_eq!(rig.log().iter().filter(|line| line.text == "again").count(), 100);
}

#[tokio::test]
async fn requests_go_out_only_to_allowed_hosts() {
    let rig = Rig::new().await;
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap();
    let mut user = rig.user("a");
    let server = tokio::spawn(async move {
        let mut socket = listener.accept().await.unwrap().0;
        let mut request = Vec::new();
        while !request.ends_with(b"\r\n\r\n") {
            request.push(socket.read_u8().await.unwrap());
        }
        socket.write_all(b"HTTP/1.1 200 OK\r\ncontent-length: 2\r\n\r\nhi").await.unwrap();
        String::from_utf8(request).unwrap()
    });
    for allowed in [vec![], vec!["127.0.0.1".into()]] {
        user.tenant.outbound = allowed;
        assert_has(&user.get(&format!("fetch?url=http://{address}/denied")).await, "HttpRequestDenied");
    }
    rig.logged("allow-list").await;
    user.tenant.outbound = vec![address.to_string()];
    assert_eq!(user.get(&format!("fetch?url=http://{address}/allowed")).await, "200 hi");
    assert_has(&server.await.unwrap(), "GET /allowed ");
}

#[tokio::test]
async fn what_cannot_be_served_is_refused_with_the_reason() {
    let rig = Rig::new().await;
    let good = rig.user("a").function;
    rig.cells.validate(&good).await.unwrap();
    let refuses = async |change: &dyn Fn(&mut warpbox_cell::Function), words| {
        let mut function = good.clone();
        change(&mut function);
        assert_has(&rig.cells.validate(&function).await.unwrap_err().message, words);
    };
    let wasm = std::fs::read(&good.component.path).unwrap();
    let file = rig.file("text", b"hello");
    refuses(&|function| function.component = file.clone(), "not a WebAssembly component").await;
    refuses(&|function| function.component = rig.file("cut", &wasm[..1000]), "cut short").await;
    refuses(&|function| function.component = rig.file("empty", &wasm[..8]), "incoming-handler").await;
    // A component with one module, which has five memories.
    let memories =
        [&wasm[..8], b"\x01\x15\0asm\x01\0\0\0\x05\x0b\x05", &[0; 10], b"\x02\x04\x01\0\0\0"].concat();
    refuses(&|function| function.component = rig.file("memories", &memories), "beyond what").await;
    refuses(&|function| function.component.hash[0] ^= 1, "damaged").await;
    refuses(&|function| _ = function.env.insert("A=B".into(), "".into()), "no `=`").await;
    for path in ["../a", "/a", "a//b", "", "a\n"] {
        refuses(&|function| _ = function.files.insert(path.into(), file.clone()), "relative path").await;
    }
    refuses(&|function| function.files.extend(["a", "a/b"].map(|path| (path.into(), file.clone()))), "both")
        .await;

    let hasty = Rig::with(|options| {
        options.cache_directory = None;
        options.limits.run.compile_time = Some(Duration::ZERO);
    })
    .await;
    assert_has(&hasty.cells.validate(&good).await.unwrap_err().message, "`compile-time`");
}
