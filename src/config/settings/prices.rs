//! Reads the user's own prices, from the `[prices.MODEL]` tables.

use super::declaration::{Declaration, apply_in_table};
use super::merge::{Table, last};
use crate::config::Problem;
use crate::models::Price;
use crate::schema::Schema::Dollars;

/// A price whose required keys may still be missing.
#[derive(Default)]
pub(super) struct PartialPrice {
    input: Option<f64>,
    output: Option<f64>,
    cache_read: Option<f64>,
    cache_write: Option<f64>,
}

pub(super) const KEYS: &[Declaration<PartialPrice>] = &[
    Declaration::new("input", Dollars, |price, setting| price.input = setting.number()),
    Declaration::new("output", Dollars, |price, setting| price.output = setting.number()),
    Declaration::new("cache_read", Dollars, |price, setting| price.cache_read = setting.number()),
    Declaration::new("cache_write", Dollars, |price, setting| price.cache_write = setting.number()),
];

/// Reads one `[prices.MODEL]`.
pub(super) fn from_table(model: &str, table: &Table, problems: &mut Vec<Problem>) -> Option<Price> {
    for key in ["input", "output"].into_iter().filter(|key| last(table, key).is_none()) {
        let hint = "give both `input` and `output`, in US dollars a million tokens";
        problems
            .push(table.first()?.problem(format!("the price of `{model}` has no `{key}`"), hint));
    }
    let mut price = PartialPrice::default();
    for setting in table {
        apply_in_table(KEYS, &mut price, setting);
    }
    let PartialPrice { input, output, cache_read, cache_write } = price;
    Some(Price { input: input?, output: output?, cache_read, cache_write })
}
