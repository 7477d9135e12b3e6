//! Where the bits go.

use dusq::Options;

use crate::model::{Model, assert_within, bits};

#[test]
fn roles_and_sizes_set_the_precision() {
    let model = Model::transformer().weight("small.weight", &[64, 64]);
    let result = model.compress(&Options::default());
    let sqnr = |layer| result.sqnr(&format!("{layer}.weight"));
    assert!(sqnr("layers.0.attn.v_proj") > sqnr("layers.0.attn.q_proj") + 3.0);
    assert!(sqnr("layers.1.mlp.down_proj") > sqnr("layers.0.mlp.down_proj") + 2.0);
    assert!(sqnr("small") > sqnr("layers.0.attn.v_proj") + 6.0);
}

#[test]
fn a_tied_head_follows_the_last_norm_and_the_order_of_tokens() {
    let (name, mut model) = ("embed_tokens.weight", Model::transformer());
    model.values("norm.weight")[5] *= 16.0;
    let result = model.compress(&bits(6.5));
    let column = |column| result.noise_among(name, |at| at % 64 == column);
    assert_within(column(6) / column(5), 150.0..=400.0);
    let rows =
        |rows: std::ops::Range<usize>| result.noise_among(name, |at| rows.contains(&(at / 64)));
    assert!(rows(3000..3500) > 3.0 * rows(0..200));
    assert!(rows(3000..3500) > 2.0 * rows(4080..4096));
}

#[test]
fn a_head_that_is_stored_twice_is_still_a_head() {
    let mut model = Model::transformer();
    model.values("norm.weight")[5] *= 16.0;
    let copy = model.values("embed_tokens.weight").to_vec();
    let result = model.with("lm_head.weight", &[4096, 64], copy).compress(&Options::default());
    let column = |column| result.noise_among("lm_head.weight", |at| at % 64 == column);
    assert!(column(6) > 100.0 * column(5));
}

#[test]
fn an_embedding_beside_a_head_gets_one_step_and_fewer_bits() {
    let (name, mut model) = ("embed_tokens.weight", Model::transformer());
    model.values("norm.weight")[5] *= 16.0;
    let result = model.weight("lm_head.weight", &[4096, 64]).compress(&Options::default());
    let column = |column| result.noise_among(name, |at| at % 64 == column);
    assert_within(column(6) / column(5), 0.8..=1.25);
    assert!(result.bits(name) < result.bits("lm_head.weight") - 0.25);
}

#[test]
fn inputs_with_small_weights_get_fine_steps_in_either_layout() {
    let mut model = Model::default()
        .weight("h.0.mlp.up_proj.weight", &[1024, 128])
        .weight("h.0.mlp.c_fc.weight", &[128, 1024]);
    for (name, stride) in [("h.0.mlp.up_proj.weight", 1), ("h.0.mlp.c_fc.weight", 1024)] {
        let input = |at: usize| at / stride % 128;
        let values = model.values(name).iter_mut().enumerate();
        values.filter(|(at, _)| input(*at) == 9).for_each(|(_, value)| *value /= 2.0);
        let result = model.compress(&Options::default());
        let noise = |which| result.noise_among(name, |at| input(at) == which);
        assert_within(noise(10) / noise(9), 8.0..=32.0);
    }
}

#[test]
fn a_convolution_spends_less_on_inputs_that_a_relu_shuts() {
    let schemes = [
        ["block.bn2", "block.conv3", "block.bn3"],
        ["layer.1.normalization", "layer.2.convolution", "layer.2.normalization"],
        ["block.bn2", "block.conv_pwl", "block.bn3"],
    ];
    for [before, convolution, after] in schemes {
        let name = format!("{convolution}.weight");
        let mut model = Model::default().weight(&name, &[128, 256, 1, 1]);
        for (norm, channels) in [(before, 256), (after, 128)] {
            for (field, value) in [("weight", 1.0), ("bias", 0.0), ("running_var", 1.0)] {
                model = model.with(&format!("{norm}.{field}"), &[channels], vec![value; channels]);
            }
        }
        model.values(&format!("{before}.bias"))[..128].fill(-2.0);
        let result = model.compress(&Options::default());
        let noise = |shut| result.noise_among(&name, |at| (at % 256 < 128) == shut);
        assert_within(noise(true) / noise(false), 3.0..=12.0);
    }
}

#[test]
fn a_model_does_not_shrink_at_few_bits_but_a_lone_array_has_the_least_error() {
    let name = "layers.0.mlp.up_proj.weight";
    let slope = |mut model: Model| {
        let restored = model.compress(&bits(2.0)).values(name);
        let original = model.values(name);
        let dot =
            |other: &[f32]| original.iter().zip(other).map(|(x, y)| f64::from(x * y)).sum::<f64>();
        dot(&restored) / dot(original)
    };
    assert_within(slope(Model::transformer()), 0.98..=1.02);
    assert_within(slope(Model::default().weight(name, &[512, 128])), 0.9..=0.96);
}

#[test]
fn faint_filters_get_faint_errors() {
    let mut model =
        Model::default().weight("conv.weight", &[512, 128, 1, 1]).weight("bias", &[512]);
    for (at, value) in model.values("conv.weight").iter_mut().enumerate() {
        // Columns with a mean tempt the codec to subtract it, from dead rows too.
        let scale = [1e-3, 1e-12].get(at / 128).unwrap_or(&1.0);
        *value = (*value + [0.02, -0.02][at % 2]) * scale;
    }
    let result = model.compress(&Options::default());
    let noise = |row| result.noise_among("conv.weight", |at| at / 128 == row);
    assert!(noise(0) < 1e-3 * noise(2) && noise(1) < 1e-5 * noise(2));
}
