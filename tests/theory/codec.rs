//! The codec's published constants against the theory that they come from.

use dusq::theory::{Design, LevelRange};
use dusq::{Codec, Options};

use crate::assert_near;

#[test]
fn the_published_setting_has_the_steps_and_threshold_of_the_design() {
    let dual = Design::new(LevelRange::PAPER, 128).dual;
    // The constants have five decimals.
    let precision = 1e-5;
    let block = |deviation: f64| (0..128).map(move |i| deviation as f32 * [1.0, -1.0][i % 2]);
    let mut values: Vec<f32> =
        block(dual.threshold - precision).chain(block(dual.threshold + precision)).collect();
    // Without these, exact storage would be smaller.
    values.extend(dusq::cli::measure::laplacian(1024, 1.0, 1));

    let options = Options { reference_std: Some(1.0), ..Options::new(Codec::Dual) };
    let decoded: Vec<f32> = dusq::decode(&dusq::encode(&values, &options).unwrap()).unwrap();

    // The threshold lies between the steps: in the outer cell of one, and the other's inner cell.
    assert_near(f64::from(decoded[0]) / 1.5, dual.small_step, precision);
    assert_near(f64::from(decoded[128]) / 0.5, dual.large_step, precision);
}
