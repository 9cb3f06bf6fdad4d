//! The seeded MiniLM that `benches/models/served.py` writes, and a client that checks its answers against PyTorch's.

use std::collections::BTreeMap;
use std::fs;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

pub struct MiniLm {
    pub path: PathBuf,
    /// For each text, a request's body, and the length of the JSON at its start.
    requests: Vec<(Vec<u8>, usize)>,
    /// For each text, a row for each token.
    answers: Vec<Vec<f32>>,
    /// What the model adds to each row as its last step.
    last_bias: Vec<f32>,
    /// For all the texts as one batch, by PyTorch's CUDA graph.
    pub baseline_seconds: f64,
}

impl MiniLm {
    pub fn open(folder: &Path) -> Result<Self> {
        let read = |name| {
            fs::read(folder.join(name))
                .with_context(|| format!("{folder:?} lacks {name}; write it with benches/models/served.py"))
        };
        let mut description: Value = serde_json::from_slice(&read("served.json")?)?;
        let inputs: BTreeMap<String, Vec<Vec<i64>>> = serde_json::from_value(description["inputs"].take())?;
        let texts = inputs.values().next().context("there are no inputs")?.len();
        let answers: Vec<f32> = bytemuck::pod_collect_to_vec(&read("answers.bin")?);
        Ok(Self {
            path: folder.join("minilm.onnx"),
            requests: (0..texts).map(|text| request_body(&inputs, text)).collect(),
            answers: answers.chunks(answers.len() / texts).map(Vec::from).collect(),
            last_bias: serde_json::from_value(description["last_bias"].take())?,
            baseline_seconds: description["baseline_seconds"].as_f64().context("there is no baseline")?,
        })
    }

    pub fn texts(&self) -> usize {
        self.requests.len()
    }

    /// Makes the bytes of the model's file those of a model whose answers have `mark` added to the first number of each
    /// row. So an answer from another tenant's model is a wrong one.
    pub fn marker(&self, file: &[u8]) -> Result<impl Fn(&mut [u8], u16) + Sync + use<>> {
        let bias: &[u8] = bytemuck::cast_slice(&self.last_bias);
        let offset = file.windows(bias.len()).rposition(|bytes| bytes == bias);
        let offset = offset.context("the model's file lacks its last bias")?;
        let first = self.last_bias[0];
        Ok(move |file: &mut [u8], mark: u16| {
            file[offset..offset + 4].copy_from_slice(&(first + f32::from(mark)).to_le_bytes());
        })
    }

    fn check(&self, text: usize, mark: u16, bytes: &[u8]) -> Result<()> {
        let wanted = &self.answers[text];
        ensure!(bytes.len() == size_of_val(&wanted[..]), "an answer has {} bytes", bytes.len());
        let mut got: Vec<f32> = bytemuck::pod_collect_to_vec(bytes);
        for row in got.chunks_mut(self.last_bias.len()) {
            row[0] -= f32::from(mark);
        }
        let is_close = |(got, wanted): &(&f32, &f32)| (*got - *wanted).abs() <= 1e-4 + 1e-3 * wanted.abs();
        let close = got.iter().zip(wanted).filter(is_close).count();
        ensure!(close == wanted.len(), "{} numbers of an answer differ from PyTorch's", wanted.len() - close);
        Ok(())
    }
}

fn request_body(inputs: &BTreeMap<String, Vec<Vec<i64>>>, text: usize) -> (Vec<u8>, usize) {
    let describe = |(name, rows): (&String, &Vec<Vec<i64>>)| {
        let tokens = rows[text].len();
        json!({"name": name, "shape": [1, tokens], "datatype": "INT64", "parameters": {"binary_data_size": 8 * tokens}})
    };
    let described: Vec<Value> = inputs.iter().map(describe).collect();
    let mut body =
        json!({"inputs": described, "parameters": {"binary_data_output": true}}).to_string().into_bytes();
    let json_length = body.len();
    for rows in inputs.values() {
        body.extend_from_slice(bytemuck::cast_slice(&rows[text]));
    }
    (body, json_length)
}

/// One connection, which sends binary tensors as `tritonclient` does. It takes little processor time from the server.
pub struct Client<'a> {
    model: &'a MiniLm,
    host: String,
    stream: BufReader<TcpStream>,
}

impl<'a> Client<'a> {
    pub fn connect(model: &'a MiniLm, url: &str) -> Result<Self> {
        let host = url.trim_start_matches("http://");
        let stream = TcpStream::connect(host)?;
        stream.set_nodelay(true)?;
        stream.set_read_timeout(Some(Duration::from_secs(60)))?;
        Ok(Self { model, host: host.into(), stream: BufReader::with_capacity(128 << 10, stream) })
    }

    /// Has the public function at `prefix`, whose model has this mark, embed one text.
    pub fn call(&mut self, prefix: &str, mark: u16, text: usize) -> Result<()> {
        let (body, json_length) = &self.model.requests[text];
        let head = format!(
            "POST {prefix}/v2/models/minilm/infer HTTP/1.1\r\nhost: {}\r\ncontent-length: {}\r\n\
             inference-header-content-length: {json_length}\r\n\r\n",
            self.host,
            body.len()
        );
        self.stream.get_mut().write_all(&[head.as_bytes(), body].concat())?;

        let mut head = String::new();
        while !head.ends_with("\r\n\r\n") {
            ensure!(self.stream.read_line(&mut head)? > 0, "the server closed the connection");
        }
        let number =
            |name: &str| head.lines().find_map(|line| line.strip_prefix(name)?.trim().parse::<usize>().ok());
        let mut answer = vec![0; number("content-length:").context("the answer has no length")?];
        self.stream.read_exact(&mut answer)?;
        let status = head.lines().next().unwrap_or_default();
        ensure!(status.ends_with("200 OK"), "{status}: {}", String::from_utf8_lossy(&answer));
        let json_length = number("inference-header-content-length:").context("the answer is not binary")?;
        self.model.check(text, mark, &answer[json_length..])
    }
}
