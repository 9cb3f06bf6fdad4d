//! An inference request. The host checks its inputs against the model.

use std::collections::HashSet;

use serde::Deserialize;
use serde::de::IgnoredAny;
use warpbox::http::StatusCode;
use warpbox::model::{Port, Tensor};

use crate::datatype::Datatype;
use crate::numbers::{Numbers, quote_not_finite};
use crate::refusal::{Refusal, Result};

#[derive(Deserialize)]
#[serde(expecting = "an object with `inputs`")]
struct Json {
    id: Option<String>,
    parameters: Option<Parameters>,
    inputs: Vec<Input>,
    outputs: Option<Vec<Output>>,
}

#[derive(Deserialize)]
#[serde(expecting = "an input, with `name`, `shape`, `datatype` and `data`")]
struct Input {
    name: String,
    shape: Vec<u64>,
    datatype: String,
    parameters: Option<Parameters>,
    data: Option<Numbers>,
}

#[derive(Deserialize)]
#[serde(expecting = "an output, such as {\"name\": \"logits\"}")]
struct Output {
    name: String,
    parameters: Option<Parameters>,
}

/// Those of a request, an input or an output. Others, such as `priority`, cannot change an answer and are passed over.
#[derive(Default, Deserialize)]
#[serde(expecting = "an object of parameters")]
struct Parameters {
    binary_data_size: Option<usize>,
    binary_data: Option<bool>,
    binary_data_output: Option<bool>,
    classification: Option<IgnoredAny>,
    shared_memory_region: Option<IgnoredAny>,
}

impl Parameters {
    /// Refuses Triton's extensions that would change what the tensors mean.
    fn checked(parameters: Option<Self>) -> Result<Self> {
        let parameters = parameters.unwrap_or_default();
        let message = if parameters.classification.is_some() {
            "this server lacks the extension `classification`; ask for the whole output"
        } else if parameters.shared_memory_region.is_some() {
            "this server lacks the extensions for shared memory; use binary data"
        } else {
            return Ok(parameters);
        };
        Err(Refusal::new(StatusCode::BAD_REQUEST, "unsupported", message))
    }
}

pub struct Call {
    pub id: Option<String>,
    pub inputs: Vec<(String, Tensor)>,
    /// Each one's name, and whether it is wanted as binary data. None stands for all.
    outputs: Vec<(String, bool)>,
    is_binary_by_default: bool,
}

/// An output that the response is to have.
pub struct Wanted<'a> {
    pub name: &'a str,
    /// Among the model's outputs.
    pub index: usize,
    pub is_binary: bool,
}

impl Call {
    /// `binary` is what follows the JSON in the body.
    pub fn parse(json: &[u8], mut binary: &[u8]) -> Result<Self> {
        let json = json.strip_prefix("\u{feff}".as_bytes()).unwrap_or(json);
        let parsed = serde_json::from_slice::<Json>(json).or_else(|error| match quote_not_finite(json) {
            Some(quoted) => serde_json::from_slice(&quoted),
            None => Err(error),
        });
        let parsed = parsed.map_err(|error| {
            let advice = if error.to_string().starts_with("trailing characters") {
                "; if binary data follows, give the JSON's length in `Inference-Header-Content-Length`"
            } else {
                ""
            };
            Refusal::invalid(format!("the body is not the JSON of an inference request: {error}{advice}"))
        })?;
        check_distinct("input", parsed.inputs.iter().map(|input| input.name.as_str()))?;
        check_distinct("output", parsed.outputs.iter().flatten().map(|output| output.name.as_str()))?;

        let mut inputs = Vec::new();
        for input in parsed.inputs {
            let name = input.name.clone();
            let tensor = input.into_tensor(&mut binary).map_err(|refusal| refusal.of_input(&name))?;
            inputs.push((name, tensor));
        }
        if !binary.is_empty() {
            return Err(Refusal::invalid(format!(
                "the body has {} bytes more than its inputs' `binary_data_size` add up to",
                binary.len()
            )));
        }

        let is_binary_by_default =
            Parameters::checked(parsed.parameters)?.binary_data_output.unwrap_or(false);
        let mut outputs = Vec::new();
        for Output { name, parameters } in parsed.outputs.unwrap_or_default() {
            outputs
                .push((name, Parameters::checked(parameters)?.binary_data.unwrap_or(is_binary_by_default)));
        }
        Ok(Self { id: parsed.id, inputs, outputs, is_binary_by_default })
    }

    pub fn wanted_outputs<'a>(&self, ports: &'a [Port]) -> Result<Vec<Wanted<'a>>> {
        let wanted = |index: usize, is_binary| Wanted { name: &ports[index].name, index, is_binary };
        if self.outputs.is_empty() {
            return Ok((0..ports.len()).map(|index| wanted(index, self.is_binary_by_default)).collect());
        }
        let find = |(name, is_binary): &(String, bool)| match ports.iter().position(|port| port.name == *name)
        {
            Some(index) => Ok(wanted(index, *is_binary)),
            None => {
                let names: Vec<&str> = ports.iter().map(|port| port.name.as_str()).collect();
                Err(Refusal::invalid(format!("the model has no output {name:?}; its outputs are {names:?}")))
            }
        };
        self.outputs.iter().map(find).collect()
    }
}

fn check_distinct<'a>(kind: &str, mut names: impl Iterator<Item = &'a str>) -> Result<()> {
    let mut seen = HashSet::new();
    match names.find(|name| !seen.insert(*name)) {
        Some(name) => Err(Refusal::invalid(format!("the request names the {kind} {name:?} twice"))),
        None => Ok(()),
    }
}

impl Input {
    /// Takes its bytes off the front of `binary`, if they are there.
    fn into_tensor(self, binary: &mut &[u8]) -> Result<Tensor> {
        let datatype = Datatype::named(&self.datatype)?;
        let shape = self.shape;
        // This saturates, so that a later axis of length 0 still gives 0.
        let count = shape.iter().fold(1, |count: u64, length| count.saturating_mul(*length));
        let data = match (self.data, Parameters::checked(self.parameters)?.binary_data_size) {
            (Some(numbers), None) => {
                check_numbers(&numbers, &shape, count)?;
                datatype.encode(&numbers.values)?
            }
            (None, Some(size)) => {
                let needed = count.saturating_mul(datatype.size() as u64);
                if size as u64 != needed {
                    return Err(Refusal::invalid(format!(
                        "its `binary_data_size` is {size}, and the shape {shape:?} of {} takes {needed} bytes",
                        datatype.name()
                    )));
                }
                let left = binary.len();
                let bytes = binary.split_off(..size).ok_or_else(|| {
                    Refusal::invalid(format!(
                        "it takes {size} bytes of binary data, and the body has {left} left"
                    ))
                })?;
                bytes.to_vec()
            }
            _ => return Err(Refusal::invalid("give it either `data` or the parameter `binary_data_size`")),
        };
        Ok(Tensor { element: datatype.element(), shape, data })
    }
}

/// Nested lists must follow the shape, apart from axes of length 1, since a transposed matrix has the right count too.
fn check_numbers(numbers: &Numbers, shape: &[u64], count: u64) -> Result<()> {
    let given = numbers.values.len();
    if given as u64 != count {
        return Err(Refusal::invalid(format!(
            "its `data` has {given} elements, and the shape {shape:?} has {count}"
        )));
    }
    let long_axes =
        |lengths: &[u64]| lengths.iter().copied().filter(|length| *length != 1).collect::<Vec<_>>();
    let nesting = numbers.nesting();
    let is_flat = long_axes(&nesting).len() <= 1;
    if !is_flat && count > 0 && long_axes(&nesting) != long_axes(shape) {
        return Err(Refusal::invalid(format!(
            "its `data` is nested as {nesting:?}, and its shape is {shape:?}"
        )));
    }
    Ok(())
}
