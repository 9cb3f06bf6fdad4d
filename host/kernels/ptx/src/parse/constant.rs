//! Literals and constant expressions.

use super::lexer::{Kind, Lexer, Token};
use crate::diagnostic::{Diagnostic, Result};
use crate::isa::Type;

/// Expressions are read by recursion, so this bounds the stack.
const MAX_DEPTH: u32 = 32;

#[derive(Clone, Copy)]
pub(super) enum Constant {
    Integer(i64),
    /// A `0f` literal, which keeps its exact bits.
    Single(u32),
    Double(f64),
}

impl Constant {
    /// Its bits as an operand of type `ty`, if it can be one.
    pub fn bits(self, ty: Type) -> Option<u64> {
        Some(match (self, ty) {
            (Self::Integer(value), Type::Pred) => u64::from(value != 0),
            (Self::Integer(value), Type::F32) => (value as f32).to_bits().into(),
            (Self::Integer(value), Type::F64) => (value as f64).to_bits(),
            (Self::Integer(value), _) if ty.is_integer() || ty.is_untyped() => value as u64 & ty.mask(),
            (Self::Single(bits), Type::F32 | Type::B32) => bits.into(),
            (Self::Single(bits), Type::F64) => f64::from(f32::from_bits(bits)).to_bits(),
            (Self::Double(value), Type::F32) => (value as f32).to_bits().into(),
            (Self::Double(value), Type::F64 | Type::B64) => value.to_bits(),
            _ => return None,
        })
    }
}

impl Lexer<'_> {
    pub fn at_constant(&self) -> bool {
        self.peek().kind == Kind::Number || matches!(self.peek().text, "-" | "+" | "~" | "(" | "WARP_SZ")
    }

    /// A constant expression, as the bits of an operand of type `ty`.
    pub fn constant(&mut self, ty: Type) -> Result<u64> {
        let offset = self.offset();
        self.expression(0, 0)?
            .bits(ty)
            .ok_or_else(|| Diagnostic::invalid(offset, format!("this constant cannot be a `.{}`", ty.name())))
    }

    /// A constant expression that must fit in `T`.
    pub fn integer<T: TryFrom<i64>>(&mut self) -> Result<T> {
        let offset = self.offset();
        fit(self.expression(0, 0)?, offset)
    }

    /// A lone number that must fit in `T`, for places where an operator would mean something else.
    pub fn number_literal<T: TryFrom<i64>>(&mut self) -> Result<T> {
        let token = self.expect_kind(Kind::Number, "a number")?;
        fit(literal(token)?, token.offset)
    }

    /// Precedence climbing: reads operators for as long as they bind more strongly than `weakest`.
    fn expression(&mut self, weakest: u8, depth: u32) -> Result<Constant> {
        let mut left = self.term(depth)?;
        loop {
            let strength = match self.peek().text {
                "|" => 1,
                "^" => 2,
                "&" => 3,
                "<<" | ">>" => 4,
                "+" | "-" => 5,
                "*" | "/" | "%" => 6,
                _ => 0,
            };
            if strength <= weakest {
                return Ok(left);
            }
            let operator = self.take()?;
            let right = self.expression(strength, depth + 1)?;
            let a: i64 = fit(left, operator.offset)?;
            let b: i64 = fit(right, operator.offset)?;
            let value = match operator.text {
                "|" => Some(a | b),
                "^" => Some(a ^ b),
                "&" => Some(a & b),
                "<<" => u32::try_from(b).ok().and_then(|count| a.checked_shl(count)),
                ">>" => u32::try_from(b).ok().and_then(|count| a.checked_shr(count)),
                "+" => Some(a.wrapping_add(b)),
                "-" => Some(a.wrapping_sub(b)),
                "*" => Some(a.wrapping_mul(b)),
                "/" => a.checked_div(b),
                _ => a.checked_rem(b),
            };
            let undefined = || Diagnostic::invalid(operator.offset, "this expression has no value");
            left = Constant::Integer(value.ok_or_else(undefined)?);
        }
    }

    fn term(&mut self, depth: u32) -> Result<Constant> {
        if depth > MAX_DEPTH {
            return Err(Diagnostic::invalid(self.offset(), "this expression is nested too deeply"));
        }
        if !self.at_constant() {
            return Err(self.expected("a constant"));
        }
        let token = self.take()?;
        Ok(match token.text {
            "WARP_SZ" => Constant::Integer(32),
            "+" => self.term(depth + 1)?,
            "~" => Constant::Integer(!fit::<i64>(self.term(depth + 1)?, token.offset)?),
            "-" => match self.term(depth + 1)? {
                Constant::Integer(value) => Constant::Integer(value.wrapping_neg()),
                Constant::Single(bits) => Constant::Single(bits ^ (1 << 31)),
                Constant::Double(value) => Constant::Double(-value),
            },
            "(" => {
                let inner = self.expression(0, depth + 1)?;
                self.expect(")")?;
                inner
            }
            _ => literal(token)?,
        })
    }
}

fn fit<T: TryFrom<i64>>(constant: Constant, offset: u32) -> Result<T> {
    let Constant::Integer(value) = constant else {
        return Err(Diagnostic::invalid(offset, "expected an integer"));
    };
    T::try_from(value).map_err(|_| Diagnostic::invalid(offset, format!("{value} is out of range here")))
}

fn literal(token: Token) -> Result<Constant> {
    let text = token.text;
    let integer = |digits: &str, radix| {
        let digits = digits.strip_suffix('U').unwrap_or(digits);
        u64::from_str_radix(digits, radix).ok().map(|value| Constant::Integer(value as i64))
    };
    let constant = match text.split_at(text.len().min(2)) {
        ("0x" | "0X", digits) => integer(digits, 16),
        ("0b" | "0B", digits) => integer(digits, 2),
        ("0f" | "0F", digits) if digits.len() == 8 => {
            u32::from_str_radix(digits, 16).ok().map(Constant::Single)
        }
        ("0d" | "0D", digits) if digits.len() == 16 => {
            u64::from_str_radix(digits, 16).ok().map(f64::from_bits).map(Constant::Double)
        }
        _ if text.contains(['.', 'e', 'E']) => text.parse().ok().map(Constant::Double),
        _ => integer(text, if text.starts_with('0') { 8 } else { 10 }),
    };
    constant.ok_or_else(|| Diagnostic::invalid(token.offset, format!("`{text}` is not a number")))
}
