//! Finding, counting and ranking elements. Several of these wait for the device, to learn their result's shape.

use warpbox_runtime::Result;
use warpbox_tensor::{Binary, Bounds, Element, QuantileMethod, Tensor, Unary, Unique, invalid};

use super::Arguments;
use crate::Arrays;
use crate::operand::{Value, quotient_type};

const QUANTILE_METHODS: [(&str, QuantileMethod); 5] = [
    ("linear", QuantileMethod::Linear),
    ("lower", QuantileMethod::Lower),
    ("higher", QuantileMethod::Higher),
    ("nearest", QuantileMethod::Nearest),
    ("midpoint", QuantileMethod::Midpoint),
];

impl Arrays {
    pub(super) async fn search(&self, arguments: &mut Arguments<'_>) -> Result<Option<Tensor>> {
        Ok(Some(match arguments.name {
            "searchsorted" => arguments.tensor()?.search_sorted(&arguments.tensor()?, arguments.flag()?)?,
            "bincount" => self.bincount(arguments).await?,
            "histogram" => {
                let a = arguments.tensor()?;
                let edges = arguments.tensor()?;
                let weights = arguments.optional_value()?.map(Value::into_tensor);
                a.histogram(&edges, weights.as_ref(), arguments.flag()?)?
            }
            "quantile" => {
                let a = arguments.tensor()?;
                let shares = arguments.value()?;
                let method = arguments.choice(&QUANTILE_METHODS)?;
                let real = shares.type_beside(quotient_type(a.element()));
                let shares = self.check_shares(shares).await?;
                a.quantile(arguments.axis(a.rank())?, &shares, method, real)?
            }
            _ => return Ok(None),
        }))
    }

    pub(super) async fn search_for_several(
        &self,
        arguments: &mut Arguments<'_>,
    ) -> Result<Option<Vec<Tensor>>> {
        Ok(Some(match arguments.name {
            "top_k" => {
                let a = arguments.tensor()?;
                a.top(arguments.length()?, arguments.axis(a.rank())?, arguments.flag()?)?.into()
            }
            "nonzero" => {
                let a = arguments.tensor()?;
                if a.rank() == 0 {
                    return Err(invalid("an array with no axes has no indices; give it one first"));
                }
                self.true_places(&a).await?.unravel(a.shape())
            }
            "unique" => {
                let mut a = arguments.tensor()?;
                // Integers in a small range are counted, and others need only their differing bits sorted.
                if a.element().is_integer() && a.element().bytes() > 2 && a.size() > 0 {
                    (a, _) = self.measure(&a).await?;
                }
                let unique = Unique::new(&a, arguments.flag()?)?;
                unique.results(self.read_count(&unique.count()).await?)?.into()
            }
            _ => return Ok(None),
        }))
    }

    async fn bincount(&self, arguments: &mut Arguments<'_>) -> Result<Tensor> {
        let mut a = arguments.tensor()?;
        let weights = arguments.optional_value()?.map(|weights| weights.into_tensor().cast(Element::Float64));
        let mut bins = arguments.length()?;
        if a.rank() != 1 {
            return Err(invalid("bincount takes an array of one axis; flatten it"));
        }
        if a.element().is_real() && a.size() > 0 {
            return Err(arguments.not_defined_for(a.element()));
        }
        if self.is_tracing() && bins > 0 {
            let refusal = |_| {
                invalid(format!(
                    "in a compiled function, bincount's integers must be from 0 to below its least length, {bins}"
                ))
            };
            a = self.confine(&a, Bounds::below(bins), refusal).await?;
        } else if !a.is_within(Bounds::below(bins)) {
            let bounds;
            (a, bounds) = self.measure(&a).await?;
            if bounds.least < 0 {
                return Err(invalid(format!(
                    "bincount cannot count a negative integer, such as {}",
                    bounds.least
                )));
            }
            bins = bins.max((bounds.most as u64).saturating_add(1));
        }
        a.cast(Element::Int64).count_in_bins(bins, weights.as_ref())
    }

    async fn check_shares(&self, shares: Value) -> Result<Tensor> {
        let refusal = invalid("a quantile must be from 0 to 1");
        let tensor = shares.converted(Element::Float64)?;
        match tensor.as_constant() {
            Some(share) if (0.0..=1.0).contains(&share.as_real()) => {}
            Some(_) => return Err(refusal),
            None => {
                let is_inside = tensor
                    .with(Binary::GreaterEqual, 0)
                    .binary(Binary::And, &tensor.with(Binary::LessEqual, 1))?;
                self.forbid(&is_inside.unary(Unary::Invert), refusal).await?;
            }
        }
        Ok(tensor)
    }
}
