//! A model that has been read, and what its callers must give it.

use std::collections::BTreeSet;
use std::io::{Read, Seek};
use std::sync::Arc;

use warpbox_tensor::{ErrorKind, ShapeText, Target, Tensor};

use crate::decode::{Decoded, Decoder};
use crate::error::{Code, Result, excerpt, invalid, too_large};
use crate::link::link;
use crate::syntax::{Dimension, Origin, Port, Weight};
use crate::walk::{Lowered, Machine, Walk};
use crate::wire::Wire;

/// The versions of the standard's operators that we know.
pub const MIN_OPSET: i64 = 7;
pub const MAX_OPSET: i64 = 27;
/// No message of Protocol Buffers is larger.
const MAX_FILE_BYTES: u64 = 2 << 30;
/// Each call looks for each of its inputs among these.
const MAX_PORTS: usize = 1000;
const MAX_EXTERNAL_FILES: usize = 4096;
/// A message names no more things than this.
const MAX_NAMED: usize = 256;

pub struct Model {
    decoded: Decoded,
    weights: Vec<Weight>,
    external_files: Vec<String>,
    missing: Vec<String>,
}

fn listed(names: impl Iterator<Item = String>) -> String {
    let mut names: Vec<String> = names.take(MAX_NAMED + 1).collect();
    if let Some(last) = names.get_mut(MAX_NAMED) {
        *last = "and more".into();
    }
    names.join(", ")
}

impl Model {
    /// Reads a file of this length from its start. `charge` is asked for the host's memory before that is taken.
    ///
    /// It gives even a model that we cannot run, so call [`Self::check_supported`] next.
    pub fn read(
        mut file: impl Read + Seek,
        length: u64,
        mut charge: impl FnMut(u64) -> Result<()>,
    ) -> Result<Self> {
        if length > MAX_FILE_BYTES {
            let message =
                "an ONNX file has at most 2 GiB, and this has more; save its weights as external data";
            return Err(Code::QuotaExceeded.because(message).with("limit", "model"));
        }
        let mut decoder = Decoder::new(Wire::new(&mut file, &mut charge));
        let mut decoded = decoder.model(0..length)?;
        let Decoder { weights, mut missing, .. } = decoder;
        link(&mut decoded, &mut missing)?;
        if decoded.graph.inputs.len().max(decoded.graph.outputs.len()) > MAX_PORTS {
            return Err(too_large(format_args!("has more than {MAX_PORTS} inputs or outputs")));
        }
        let external = |weight: &Weight| match &weight.origin {
            Origin::File { external, .. } => external.clone(),
            Origin::Memory(_) => None,
        };
        let external_files: BTreeSet<String> = weights.iter().filter_map(external).collect();
        if external_files.len() > MAX_EXTERNAL_FILES {
            return Err(too_large(format_args!("has more than {MAX_EXTERNAL_FILES} files of external data")));
        }
        Ok(Self {
            decoded,
            weights,
            external_files: Vec::from_iter(external_files),
            missing: Vec::from_iter(missing),
        })
    }

    pub fn inputs(&self) -> &[Port] {
        &self.decoded.graph.inputs
    }

    pub fn outputs(&self) -> &[Port] {
        &self.decoded.graph.outputs
    }

    pub fn opset(&self) -> Option<i64> {
        self.decoded.opset
    }

    pub fn weights(&self) -> &[Weight] {
        &self.weights
    }

    /// In order. Each is a path from the model's folder, with `/` between its parts, and stays inside that.
    pub fn external_files(&self) -> &[String] {
        &self.external_files
    }

    /// The operators, types and opsets that it needs and we lack.
    pub fn missing(&self) -> &[String] {
        &self.missing
    }

    pub fn check_supported(&self) -> Result<()> {
        if self.missing.is_empty() {
            return Ok(());
        }
        let names = listed(self.missing.iter().cloned());
        let message = format!(
            "this model needs what Warpbox lacks: {names}; export it without those, in an opset from {MIN_OPSET} to {MAX_OPSET}"
        );
        Err(Code::Unsupported.because(message).with("operators", names))
    }

    /// Puts a call's inputs in the model's order. Each must have the type and a shape that the model declares.
    pub fn arrange_inputs(&self, named: Vec<(String, Tensor)>) -> Result<Vec<Tensor>> {
        let ports = self.inputs();
        let refuse = |complaint: String| {
            let names = listed(ports.iter().map(|port| format!("`{}`", excerpt(&port.name))));
            invalid(format!("{complaint}; this model's inputs are: {names}"))
        };
        let mut inputs = vec![None; ports.len()];
        for (name, tensor) in named {
            let Some(place) = ports.iter().position(|port| port.name == name) else {
                return Err(refuse(format!("there is no input `{}`", excerpt(&name))));
            };
            check_input(&ports[place], &tensor)?;
            if inputs[place].replace(tensor).is_some() {
                return Err(refuse(format!("the input `{}` is given twice", excerpt(&name))));
            }
        }
        let given = |(input, port): (Option<Tensor>, &Port)| {
            input.ok_or_else(|| refuse(format!("the input `{}` is missing", excerpt(&port.name))))
        };
        inputs.into_iter().zip(ports).map(given).collect()
    }

    /// Builds the expression for some arranged inputs. `weights` has a flat tensor for each of [`Self::weights`], and
    /// `seed` is a single integer for its random numbers.
    pub async fn lower(
        &self,
        machine: &mut impl Machine,
        target: Target,
        weights: Arc<[Tensor]>,
        seed: Tensor,
        inputs: &[Tensor],
    ) -> Result<Lowered> {
        self.check_supported()?;
        Walk::new(machine, &self.decoded.functions, target, weights, seed)
            .model(&self.decoded.graph, inputs)
            .await
    }
}

fn check_input(port: &Port, tensor: &Tensor) -> Result<()> {
    let fits = |(dimension, length): (&Dimension, &u64)| match dimension {
        Dimension::Fixed(fixed) => fixed == length,
        Dimension::Free(_) => true,
    };
    let has_type = port.element.is_none_or(|element| element == tensor.element());
    let has_shape = port
        .shape
        .as_ref()
        .is_none_or(|shape| shape.len() == tensor.rank() && shape.iter().zip(tensor.shape()).all(fits));
    if has_type && has_shape {
        return Ok(());
    }
    let name = excerpt(&port.name);
    let message = format!(
        "the input `{name}` must be {port}, but is {} {}",
        tensor.element(),
        ShapeText(tensor.shape())
    );
    Err(if has_type {
        invalid(format!("{message}; reshape it"))
    } else {
        ErrorKind::Type.because(format!("{message}; convert it"))
    })
}
