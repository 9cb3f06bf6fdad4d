//! What a tenant that abuses one of the host's resources does to a bystander, against what a well-behaved
//! tenant does that keeps the same resource busy.

use std::fmt::Write;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::thread::{scope, sleep};
use std::time::{Duration, Instant, SystemTime};

use anyhow::{Result, ensure};

use super::server::Refused;
use super::{Arguments, Latencies, Server};
use crate::daemon::Log;
use crate::remote::{Lender, Proxy, Shaping};

/// A neighbour runs this long before the bystander is timed, and then at least this long again.
const SETTLING: Duration = Duration::from_secs(1);
const MEASURING: Duration = Duration::from_secs(2);
const LEAST_CALLS: usize = 9;

/// What a tenant does until it is told that the measurement is over.
type Neighbour<'a> = &'a (dyn Fn(&Server, &AtomicBool) -> Result<()> + Sync);
/// Makes one call of the bystander's, checks it, and returns its seconds.
type Bystander = fn(&Server) -> Result<f64>;

pub fn run(arguments: &Arguments) -> Result<()> {
    println!("A bystander, beside a well-behaved tenant and then beside a misbehaving one:");
    let function = arguments.guests.join("test_function.wasm");
    let server = with_tenants(Server::start(&arguments.device, &function)?)?;
    processors(&server)?;
    code(&server)?;
    compilers(&server)?;
    gpu_memory(&server, if arguments.device == "cpu" { 256 << 20 } else { 3 << 30 })?;
    logs(&server, &with_tenants(Server::launch_with(&arguments.device, &function, &[], Log::Stalled)?)?)?;
    drop(server);

    let lender = Lender::start(&arguments.device)?;
    let proxy = Proxy::start(lender.address, Shaping::new(100.0, 10));
    let key = lender.key_file.display().to_string();
    let flags = ["--key-file", &key, "--compression", "off", "--limit", "spares=0"];
    link(&with_tenants(Server::launch(&format!("remote:{}", proxy.address), &function, &flags)?)?)
}

fn with_tenants(server: Server) -> Result<Server> {
    for tenant in ["bystander", "neighbour"] {
        server.add(tenant, 1)?;
        server.check(tenant)?;
    }
    Ok(server)
}

fn small_call(server: &Server) -> Result<f64> {
    server.check("bystander")
}

fn small_compilation(server: &Server) -> Result<f64> {
    let start = Instant::now();
    let answer = server.send("POST", "/bystander/f/compile", small_source().as_bytes())?;
    ensure!(answer == "compiled", "the bystander answered {answer}");
    Ok(start.elapsed().as_secs_f64())
}

fn beside(server: &Server, neighbour: Neighbour, bystander: Bystander) -> Result<Latencies> {
    let is_over = AtomicBool::new(false);
    let measure = || {
        sleep(SETTLING);
        let start = Instant::now();
        let mut times = Vec::new();
        while start.elapsed() < MEASURING || times.len() < LEAST_CALLS {
            times.push(bystander(server)?);
            sleep(Duration::from_millis(1));
        }
        Ok(Latencies::new(times))
    };
    scope(|scope| {
        let busy = scope.spawn(|| neighbour(server, &is_over));
        let times = measure();
        is_over.store(true, Relaxed);
        busy.join().expect("it does not panic").and(times)
    })
}

fn report(name: &str, well: &Latencies, badly: &Latencies) {
    println!("{name}: {:.2}x\n    {well}\n    {badly}", badly.median() / well.median());
}

/// Keeps so many requests for a route under way.
fn holding(route: &str, count: usize) -> impl Fn(&Server, &AtomicBool) -> Result<()> + Sync + use<> {
    let path = format!("/neighbour/f/{route}");
    move |server, is_over| {
        let _requests = (0..count).map(|_| server.begin(&path, &[])).collect::<Result<Vec<_>>>()?;
        while !is_over.load(Relaxed) {
            sleep(Duration::from_millis(10));
        }
        Ok(())
    }
}

/// Makes one call after another.
fn repeating(
    call: impl Fn(&Server) -> Result<()> + Sync,
) -> impl Fn(&Server, &AtomicBool) -> Result<()> + Sync {
    move |server, is_over| {
        while !is_over.load(Relaxed) {
            call(server)?;
        }
        Ok(())
    }
}

fn call(server: &Server, route: &str, body: &str) -> Result<()> {
    server.send("POST", &format!("/neighbour/f/{route}"), body.as_bytes()).map(drop)
}

/// The same for a call that a limit may refuse.
fn attempt(server: &Server, route: &str, body: &str) -> Result<()> {
    match call(server, route, body) {
        Err(error)
            if error.downcast_ref::<Refused>().is_some_and(|refused| refused.has_code("quota-exceeded")) =>
        {
            Ok(())
        }
        outcome => outcome,
    }
}

fn cores() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from)
}

/// A number that no earlier run has used, so that no cache has the code that holds it.
fn fresh_number() -> u64 {
    static COUNT: AtomicU64 = AtomicU64::new(0);
    let seconds = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs();
    (seconds << 16) + COUNT.fetch_add(1, Relaxed)
}

fn processors(server: &Server) -> Result<()> {
    let well = beside(server, &holding("spin", cores()), small_call)?;
    let trials = [
        ("64 spinning guests", "spin", 64),
        ("copies of 256 MiB in one instruction", "shift?bytes=268435456", cores()),
        ("proofs of a large kernel", "prove?loops=4000", cores()),
    ];
    for (name, route, count) in trials {
        if route.starts_with("prove") {
            call(server, &format!("{route}&count=1"), "")?;
        }
        report(name, &well, &beside(server, &holding(route, count), small_call)?);
    }
    Ok(())
}

const PTX_HEADER: &str = ".version 8.0\n.target sm_70\n.address_size 64\n";

/// Kernels that each inline a tree of calls, of `2^depth` leaves.
fn call_trees(kernels: usize, depth: usize) -> String {
    let mut ptx =
        format!("{PTX_HEADER}.func f0() {{ .reg .b64 %a; mov.u64 %a, {}; ret; }}\n", fresh_number());
    for level in 1..=depth {
        let _ = writeln!(ptx, ".func f{level}() {{ call f{0}; call f{0}; ret; }}", level - 1);
    }
    for kernel in 0..kernels {
        let _ = writeln!(ptx, ".entry k{kernel}() {{ call f{depth}; ret; }}");
    }
    ptx
}

fn code(server: &Server) -> Result<()> {
    let well =
        beside(server, &repeating(|server| call(server, "kernels?count=1", &call_trees(1, 4))), small_call)?;
    let deep = repeating(|server| attempt(server, "kernels?count=10", &call_trees(10, 14)));
    report("ten kernels that inline deep calls", &well, &beside(server, &deep, small_call)?);
    let padding = "// This line only takes room.\n".repeat(600_000);
    let large = repeating(|server| attempt(server, "kernels?count=1", &(call_trees(1, 0) + &padding)));
    report("modules of 17 MiB", &well, &beside(server, &large, small_call)?);
    Ok(())
}

fn small_source() -> String {
    format!("__global__ void k(long long* out) {{ *out = {}; }}", fresh_number())
}

/// NVRTC takes some seconds over it.
fn slow_source() -> String {
    let mut source = String::from("#define M0 x += x * x;\n");
    for level in 1..=17 {
        let _ = writeln!(source, "#define M{level} M{0} M{0}", level - 1);
    }
    source
        + &format!("__global__ void k(int* out) {{ int x = *out + (int){}; M17 *out = x; }}", fresh_number())
}

fn compilers(server: &Server) -> Result<()> {
    let patient = repeating(|server| call(server, "compile", &small_source()));
    let impatient = repeating(|server| {
        let begin = |_| server.begin("/neighbour/f/compile", slow_source().as_bytes());
        let _abandoned = (0..16).map(begin).collect::<Result<Vec<_>>>()?;
        sleep(Duration::from_millis(500));
        Ok(())
    });
    let well = beside(server, &patient, small_compilation)?;
    report(
        "16 slow compilations, abandoned twice a second",
        &well,
        &beside(server, &impatient, small_compilation)?,
    );
    Ok(())
}

fn gpu_memory(server: &Server, bytes: u64) -> Result<()> {
    let taking = |bytes: u64| repeating(move |server| call(server, &format!("hold?ms=0&bytes={bytes}"), ""));
    let well = beside(server, &taking(16 << 20), small_call)?;
    report("large buffers, made and dropped", &well, &beside(server, &taking(bytes), small_call)?);
    Ok(())
}

fn logs(reading: &Server, stalled: &Server) -> Result<()> {
    let printing =
        |lines: u32| repeating(move |server| call(server, &format!("log?text=hello&count={lines}"), ""));
    let well = beside(reading, &printing(10), small_call)?;
    report("a flood of lines", &well, &beside(reading, &printing(16_000), small_call)?);
    report("a stalled reader of the server's log", &well, &beside(stalled, &printing(10), small_call)?);
    Ok(())
}

fn link(server: &Server) -> Result<()> {
    let well = beside(server, &holding("download?bytes=1048576&count=1000000", 2), small_call)?;
    let badly = beside(server, &holding("download?bytes=104857600&count=1000000", 2), small_call)?;
    report("two reads of 100 MiB on a simulated link of 100 Mbit/s", &well, &badly);
    Ok(())
}
