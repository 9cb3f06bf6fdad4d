//! The names of the kernels of `blas/gemm.cu`, and a runtime's place for each once it has been prepared.

use std::sync::Arc;

use tokio::sync::OnceCell;
use warpbox_device::{Gemm, NumberType, Product};

use crate::prepared::Prepared;

pub(crate) const SMALL_TILE: u32 = 32;

/// One of the kernels.
#[derive(Clone, Copy)]
pub(crate) enum Name {
    Product {
        element: NumberType,
        tile: u32,
    },
    /// A product in a short type, with a result in `f32`.
    Sums {
        element: NumberType,
        tile: u32,
    },
    /// Turns such sums into the short type.
    Rounding {
        element: NumberType,
    },
}

impl Name {
    pub fn of(gemm: &Gemm) -> Self {
        let &Gemm { product: Product { element, .. }, result, tile, .. } = gemm;
        if result == element { Self::Product { element, tile } } else { Self::Sums { element, tile } }
    }

    pub fn symbol(self) -> String {
        let symbol = match self {
            Self::Product { element, tile } => format!("gemm_{element:?}_{tile}"),
            Self::Sums { element, tile } => format!("gemm_sums_{element:?}_{tile}"),
            Self::Rounding { element } => format!("gemm_round_{element:?}"),
        };
        symbol.to_lowercase()
    }
}

type Cell = OnceCell<Arc<Prepared>>;

/// The kernels for one type. Pairs have the small tile, and then the large.
#[derive(Default)]
struct Family {
    products: [Cell; 2],
    sums: [Cell; 2],
    rounding: Cell,
}

/// By type.
#[derive(Default)]
pub(crate) struct ProductKernels([Family; 4]);

impl ProductKernels {
    pub fn cell(&self, name: Name) -> &Cell {
        match name {
            Name::Product { element, tile } => {
                &self.0[element as usize].products[usize::from(tile != SMALL_TILE)]
            }
            Name::Sums { element, tile } => &self.0[element as usize].sums[usize::from(tile != SMALL_TILE)],
            Name::Rounding { element } => &self.0[element as usize].rounding,
        }
    }
}
