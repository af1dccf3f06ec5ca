//! Masks each line of its input, for instance to find a customer's row in a masked copy:
//!
//! ```sh
//! echo hanako@example.jp | cargo run --example mask_lines -- examples/customers/bokashi.yml mail strong
//! ```

use std::env;
use std::error::Error;

use bokashi::{Key, Policy};

fn main() -> Result<(), Box<dyn Error>> {
    let [_, policy, tag, tier] = &Vec::from_iter(env::args())[..] else {
        return Err("usage: mask_lines POLICY TAG TIER".into());
    };
    let key = Key::from_pepper(env::var("BOKASHI_PEPPER").map_err(|_| "set BOKASHI_PEPPER")?)?;
    let masker = Policy::read(policy)?.masker(tag, tier, &key)?;
    for line in std::io::stdin().lines() {
        println!("{}", masker.mask(Some(&line?))?.unwrap_or_default());
    }
    Ok(())
}
