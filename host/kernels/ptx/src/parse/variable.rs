//! Declarations of registers and variables, and their initial values.

use super::Parser;
use super::lexer::{Kind, Token};
use super::scope::Meaning;
use crate::diagnostic::{Diagnostic, Result};
use crate::ir::{Layout, Symbol, Variable};
use crate::isa::Type;

const MAX_ALIGN: u32 = 1 << 16;
/// With the limit on declarations, this keeps every sum of sizes inside 64 bits.
const MAX_VARIABLE_BYTES: u64 = 1 << 40;
const MAX_INITIAL_BYTES: usize = 256 << 20;
const MAX_DIMENSIONS: usize = 8;

/// What stands between a state space and a name: `.align 16 .v4 .f32`.
pub(super) struct Element {
    pub ty: Type,
    pub lanes: usize,
    pub align: u32,
    pub pointer: bool,
    pub refused: Option<Meaning>,
}

/// A name with its dimensions. An unsized first dimension is 0.
pub(super) struct Declarator<'a> {
    pub name: Token<'a>,
    pub count: Option<u32>,
    pub dimensions: Vec<u64>,
    pub size: u64,
}

impl Declarator<'_> {
    /// Sizes past 1 GiB are cut to that, which is still past every limit that applies to a layout.
    pub fn layout(&self, element: &Element) -> Layout {
        Layout { size: self.size.min(1 << 30) as u32, align: element.align }
    }
}

impl<'a> Parser<'a> {
    pub(super) fn element(&mut self) -> Result<Element> {
        let mut ty = None;
        let mut lanes = 1;
        let mut align = 1;
        let mut pointer = false;
        let mut refused = None;
        while self.lexer.peek().kind == Kind::Directive {
            let token = self.lexer.take()?;
            match token.text {
                ".align" => {
                    let value: u32 = self.lexer.number_literal()?;
                    if !value.is_power_of_two() || value > MAX_ALIGN {
                        let message = format!("an alignment is a power of two up to {MAX_ALIGN}");
                        return Err(Diagnostic::invalid(token.offset, message));
                    }
                    // After `.ptr` it is a promise about the target, which is not trusted.
                    if !pointer {
                        align = value;
                    }
                }
                ".v2" => lanes = 2,
                ".v4" => lanes = 4,
                ".ptr" => pointer = true,
                ".global" | ".shared" | ".const" | ".local" if pointer => {}
                ".attribute" => {
                    self.lexer.skip_past(")")?;
                    self.lexer.eat(")")?;
                    refused =
                        Some(Meaning::Refused { what: "which is managed memory", remedy: "use a buffer" });
                }
                ".texref" | ".samplerref" | ".surfref" => {
                    ty = Some(Type::B64);
                    refused = Some(Meaning::Refused { what: "a texture or surface", remedy: "use a buffer" });
                }
                ".b128" => {
                    ty = Some(Type::B64);
                    refused = Some(Meaning::Refused {
                        what: "which has 128 bits",
                        remedy: "use two 64-bit halves",
                    });
                }
                text => {
                    let unknown = || Diagnostic::invalid(token.offset, format!("`{text}` is not a type"));
                    ty = Some(Type::parse(&text[1..]).filter(|_| ty.is_none()).ok_or_else(unknown)?);
                }
            }
        }
        let ty = ty.ok_or_else(|| self.lexer.expected("a type"))?;
        Ok(Element { ty, lanes, align: align.max(ty.bytes() * lanes as u32), pointer, refused })
    }

    pub(super) fn declarator(&mut self, element: &Element) -> Result<Declarator<'a>> {
        self.spend(1)?;
        let name = self.lexer.name()?;
        let mut count = None;
        if self.lexer.eat("<")? {
            count = Some(self.lexer.number_literal()?);
            self.lexer.expect(">")?;
        }
        let mut dimensions = Vec::new();
        let mut size = u64::from(element.ty.bytes()) * element.lanes as u64;
        let mut is_unsized = false;
        while self.lexer.eat("[")? {
            let length = if self.lexer.at("]") { 0 } else { self.lexer.integer()? };
            self.lexer.expect("]")?;
            is_unsized |= length == 0;
            size = size.saturating_mul(u64::max(length, 1));
            dimensions.push(length);
            if size > MAX_VARIABLE_BYTES || dimensions.len() > MAX_DIMENSIONS {
                return Err(Diagnostic::invalid(name.offset, format!("`{}` is too large", name.text)));
            }
        }
        Ok(Declarator { name, count, dimensions, size: if is_unsized { 0 } else { size } })
    }

    /// A declaration in any state space, up to its semicolon.
    pub(super) fn variables(&mut self, is_extern: bool) -> Result<()> {
        let space = self.lexer.take()?.text;
        let element = self.element()?;
        loop {
            let declarator = self.declarator(&element)?;
            let meaning = self.variable(space, is_extern, &element, &declarator)?;
            self.scopes.declare(declarator.name, declarator.count, meaning)?;
            if !self.lexer.eat(",")? {
                return self.lexer.expect(";");
            }
        }
    }

    pub(super) fn variable(
        &mut self,
        space: &str,
        is_extern: bool,
        element: &Element,
        declarator: &Declarator<'a>,
    ) -> Result<Meaning> {
        let layout = declarator.layout(element);
        let push = |list: &mut Vec<Layout>, layout| {
            list.push(layout);
            list.len() as u32 - 1
        };
        let refuse = |what, remedy| Ok(Meaning::Refused { what, remedy });
        let symbol = match space {
            ".global" | ".const" if !is_extern => {
                return self.module_variable(space == ".const", element, declarator);
            }
            _ if let Some(refused) = &element.refused => return Ok(refused.clone()),
            ".reg" if declarator.dimensions.is_empty() => {
                return Ok(Meaning::Registers {
                    id: self.items as u32,
                    ty: element.ty,
                    lanes: element.lanes,
                });
            }
            ".reg" => {
                return Err(Diagnostic::invalid(declarator.name.offset, "registers cannot form an array"));
            }
            _ if declarator.count.is_some() => {
                return refuse("one of a range of variables", "declare each by name");
            }
            ".shared" if is_extern => Symbol::Shared(push(&mut self.shared, Layout { size: 0, ..layout })),
            _ if is_extern => return refuse("which another module defines", "define it in this module"),
            _ if layout.size == 0 => return refuse("which has no size", "give the array a size"),
            ".shared" => Symbol::Shared(push(&mut self.shared, layout)),
            ".local" => Symbol::Local(push(&mut self.body.function.locals, layout)),
            ".param" => Symbol::Cell(push(&mut self.body.function.cells, layout)),
            _ => return refuse("a texture", "use a buffer"),
        };
        Ok(Meaning::Symbol(symbol))
    }

    fn module_variable(
        &mut self,
        constant: bool,
        element: &Element,
        declarator: &Declarator<'a>,
    ) -> Result<Meaning> {
        let mut values = Values { ty: element.ty, bytes: Vec::new(), holds_address: false };
        if self.lexer.eat("=")? {
            if element.refused.is_some() && self.lexer.at("{") {
                self.lexer.skip_past("}")?;
            } else {
                let mut dimensions = declarator.dimensions.clone();
                if element.lanes > 1 {
                    dimensions.push(element.lanes as u64);
                }
                self.initializer(&dimensions, 0, &mut values)?;
            }
        }
        let size = declarator.size.max(values.bytes.len() as u64);
        if element.refused.is_some() || values.holds_address || declarator.count.is_some() {
            let copies = declarator.count.unwrap_or(1).into();
            self.refused_bytes = self.refused_bytes.saturating_add(size.saturating_mul(copies));
            let remedy = "store indices instead, and call functions by name";
            let addresses =
                Meaning::Refused { what: "which holds the address of a function or variable", remedy };
            return Ok(element.refused.clone().unwrap_or(addresses));
        }
        self.initial_bytes += values.bytes.len();
        self.variables.push(Variable {
            symbol: declarator.name.text.into(),
            constant,
            start: 0,
            size,
            align: element.align,
            initial: values.bytes,
        });
        Ok(Meaning::Symbol(Symbol::Variable(self.variables.len() as u32 - 1)))
    }

    /// Reads the value of an array with these dimensions, which starts at element `first`.
    fn initializer(&mut self, dimensions: &[u64], first: u64, values: &mut Values) -> Result<()> {
        let Some((&length, inner)) = dimensions.split_first() else {
            return self.initial_value(first, values);
        };
        let stride: u64 = inner.iter().product();
        self.lexer.expect("{")?;
        let mut index: u64 = 0;
        while !self.lexer.at("}") {
            if length != 0 && index == length {
                return Err(Diagnostic::invalid(self.lexer.offset(), "more values than the array holds"));
            }
            self.initializer(inner, index.saturating_mul(stride).saturating_add(first), values)?;
            index += 1;
            if !self.lexer.eat(",")? {
                break;
            }
        }
        self.lexer.expect("}")
    }

    fn initial_value(&mut self, index: u64, values: &mut Values) -> Result<()> {
        let ty = if values.ty.is_float() && values.ty.bits() == 16 { Type::B16 } else { values.ty };
        let bits = if self.lexer.peek().kind == Kind::Word { 0 } else { self.lexer.constant(ty)? };
        // A name, `generic(name)` or `0xff(name)`: an address, or a byte of one.
        if self.lexer.peek().kind == Kind::Word || self.lexer.at("(") {
            values.holds_address = true;
            while !matches!(self.lexer.peek().text, "," | "}" | ";" | "") {
                self.lexer.take()?;
            }
        }
        let start = index.saturating_mul(ty.bytes().into());
        if start.saturating_add(self.initial_bytes as u64) > MAX_INITIAL_BYTES as u64 {
            let error = Diagnostic::invalid(self.lexer.offset(), "initial values take more than 256 MiB");
            return Err(error.help("pass large tables as buffers"));
        }
        let end = start as usize + ty.bytes() as usize;
        crate::meter::ask(self.meter, end.saturating_sub(values.bytes.len()), self.lexer.offset())?;
        values.bytes.resize(start as usize, 0);
        values.bytes.extend(&bits.to_le_bytes()[..ty.bytes() as usize]);
        Ok(())
    }
}

struct Values {
    ty: Type,
    bytes: Vec<u8>,
    holds_address: bool,
}

/// Gives each variable its place in the hidden buffer: the constants, then the others.
pub(super) fn lay_out(variables: &mut [Variable]) {
    let mut end: u64 = 0;
    for constant in [true, false] {
        for variable in variables.iter_mut().filter(|variable| variable.constant == constant) {
            variable.start = end.next_multiple_of(variable.align.clamp(16, 256).into());
            end = variable.start + variable.size;
        }
    }
}
