//! `warpbox serve --cluster`: three NATS servers and three nodes on loopback, and a simulation.

#[allow(dead_code)]
#[path = "../../../../tests/cluster/nats.rs"]
mod nats;
mod simulation;

use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use self::nats::Nats;
use self::simulation::{Outcome, Policy, Scenario, simulate};
use crate::serve::{Latencies, Server};

const NAMES: [&str; 3] = ["forwarding", "deployment", "simulation"];
/// Longer than an answer vouches for a node, so that only its announcements spare it a probe.
const PAUSE: Duration = Duration::from_millis(600);

#[derive(clap::Args)]
pub struct Arguments {
    /// The folder with test_function.wasm. nats-server is WARPBOX_NATS_SERVER, or on the PATH
    #[arg(long)]
    guests: PathBuf,
    #[arg(long, default_value = "cuda:0")]
    device: String,
    /// Of the simulation, each with a hundred functions
    #[arg(long, default_value_t = 1000)]
    nodes: usize,
    /// Which to run [default: all]
    #[arg(value_parser = NAMES)]
    names: Vec<String>,
}

pub fn run(arguments: &Arguments) -> Result<()> {
    let is_wanted = |name: &str| crate::is_among(&arguments.names, name);
    if is_wanted("forwarding") || is_wanted("deployment") {
        let nats = Nats::start(3, "");
        println!("| Three NATS servers, on loopback | Result |\n|---|---|");
        if is_wanted("forwarding") {
            forwarding(&nats, arguments)?;
        }
        if is_wanted("deployment") {
            deployment(&nats, arguments)?;
        }
    }
    if is_wanted("simulation") {
        simulation(arguments.nodes);
    }
    Ok(())
}

/// Each has a NATS server of its own, so what goes between two of them crosses two servers.
fn nodes(
    nats: &Nats,
    Arguments { guests, device, .. }: &Arguments,
    flags: [&[&str]; 3],
) -> Result<Vec<Server>> {
    let start = |index: usize| {
        let url = nats.url(index);
        let name = format!("n{index}");
        let common = ["--cluster", &url, "--node-name", &name, "--limit", "spares=0"];
        Server::launch(device, &guests.join("test_function.wasm"), &[&common, flags[index]].concat())
    };
    let nodes = (0..3).map(start).collect::<Result<Vec<_>>>()?;
    let began = Instant::now();
    for node in &nodes {
        while serde_json::from_str::<Value>(&node.send("GET", "/_warpbox/v1/usage", &[])?)?["nodes"]
            .as_array()
            .map(Vec::len)
            != Some(3)
        {
            ensure!(began.elapsed().as_secs() < 20, "the nodes do not know one another; see serve.log");
        }
    }
    Ok(nodes)
}

/// The same function on the same node, called there and through a gateway in turn.
fn forwarding(nats: &Nats, arguments: &Arguments) -> Result<()> {
    let nodes = nodes(nats, arguments, [&[], &["--gateway"], &["--gateway"]])?;
    nodes[0].add("near", 1)?;
    let began = Instant::now();
    while began.elapsed() < Duration::from_secs(2) {
        for node in &nodes {
            node.check("near")?;
        }
    }
    for (name, rounds, pause) in [("back to back", 1500, Duration::ZERO), ("0.6 s apart", 11, PAUSE)] {
        let mut times = [Vec::new(), Vec::new()];
        for _ in 0..rounds {
            for (node, times) in nodes.iter().zip(&mut times) {
                std::thread::sleep(pause);
                times.push(node.check("near")?);
            }
        }
        let [local, forwarded] = times.map(Latencies::new);
        let more = (forwarded.median() - local.median()) * 1e3;
        println!(
            "| Calls {name}: local | {local} |\n| Calls {name}: forwarded | {forwarded}; {more:.2} ms more |"
        );
    }

    let body = vec![7; 64 << 20];
    let rate = |node: &Server| {
        let began = Instant::now();
        ensure!(node.send("POST", "/near/f/count", &body)? == body.len().to_string(), "bytes were lost");
        Ok(body.len() as f64 / began.elapsed().as_secs_f64() / 1e6)
    };
    println!(
        "| A body of 64 MiB: local; forwarded | {:.0} MB/s; {:.0} MB/s |",
        rate(&nodes[0])?,
        rate(&nodes[1])?
    );
    Ok(())
}

/// Each version has a new file of 1 MiB, which the node that runs it must fetch. The component stays
/// the same, so nothing is compiled.
fn deployment(nats: &Nats, arguments: &Arguments) -> Result<()> {
    let nodes = nodes(nats, arguments, [&[], &[], &[]])?;
    nodes[0].add("fresh", 1)?;
    for node in &nodes {
        node.check("fresh")?;
    }
    let home = "/_warpbox/v1/tenants/fresh";
    let component = blake3::hash(&std::fs::read(arguments.guests.join("test_function.wasm"))?).to_string();
    let mut acknowledged = Vec::new();
    let mut callable = Vec::new();
    for round in 0..30 {
        let author = &nodes[round % 3];
        let file = format!("{round:08}").repeat(1 << 17);
        let hash = blake3::hash(file.as_bytes()).to_string();
        author.send("PUT", &format!("{home}/blobs/{hash}"), file.as_bytes())?;
        let version = json!({"component": component, "files": {"file": hash}});
        let began = Instant::now();
        author.send("POST", &format!("{home}/functions/f/versions"), version.to_string().as_bytes())?;
        acknowledged.push(began.elapsed().as_secs_f64());
        let began = Instant::now();
        let wait = |node: &Server| -> Result<()> {
            while !node.send("GET", "/fresh/f/read?path=/file", &[]).is_ok_and(|text| text == file) {
                ensure!(
                    began.elapsed().as_secs() < 20,
                    "a node does not serve the new version; see serve.log"
                );
            }
            Ok(())
        };
        std::thread::scope(|scope| {
            let waits: Vec<_> = nodes.iter().map(|node| scope.spawn(|| wait(node))).collect();
            for wait in waits {
                wait.join().ok().context("a caller panicked")??;
            }
            anyhow::Ok(())
        })?;
        callable.push(began.elapsed().as_secs_f64());
    }
    println!("| A deployment, until it is acknowledged | {} |", Latencies::new(acknowledged));
    println!("| From then until all three nodes have answered with it | {} |", Latencies::new(callable));

    let totals = || {
        let connections =
            (0..3).filter_map(|index| nats.monitor(index, "connz")["connections"].as_array().cloned());
        connections.flatten().fold([0.0; 2], |[messages, bytes], connection| {
            let both = |name: &str| {
                ["in", "out"]
                    .iter()
                    .filter_map(|way| connection[format!("{way}_{name}")].as_f64())
                    .sum::<f64>()
            };
            [messages + both("msgs"), bytes + both("bytes")]
        })
    };
    let before = totals();
    std::thread::sleep(Duration::from_secs(10));
    let after = totals();
    let [messages, bytes] = [0, 1].map(|index| (after[index] - before[index]) / 10.0 / 3.0);
    println!(
        "| An idle node's traffic, both ways | {messages:.1} messages/s, {bytes:.0} bytes/s of payload |"
    );
    Ok(())
}

fn simulation(nodes: usize) {
    let functions = 100 * nodes;
    println!(
        "\n| Simulated: {nodes} nodes, {functions} functions | Zipf exponent | Weights resident | Busiest node, over the mean \
         | Offers for a call | Probes for a call | Announcements that a node hears in a second |\n|---|---|---|---|---|---|---|"
    );
    let rows = [
        (Policy::Warpbox, 1.0),
        (Policy::Warpbox, 0.8),
        (Policy::Warpbox, 1.2),
        (Policy::Home, 1.0),
        (Policy::Random, 1.0),
    ];
    std::thread::scope(|scope| {
        let runs = rows
            .map(|(policy, skew)| scope.spawn(move || simulate(Scenario { nodes, functions, skew, policy })));
        for ((policy, skew), run) in rows.into_iter().zip(runs) {
            let Outcome { resident, peak, offers, probes, announcements } =
                run.join().expect("it does not panic");
            let costs = match policy {
                Policy::Warpbox => format!("{offers:.2} | {probes:.2} | {announcements:.0}"),
                _ => "| |".into(),
            };
            println!("| {policy:?} | {skew:.1} | {:.1}% | {peak:.2} | {costs} |", 100.0 * resident);
        }
    });
}
