//! `keep` and `rule`.

use dusq::{Codec, Options, Rule};

use crate::model::{Model, assert_says, assert_within};

fn rules(rules: &[&str]) -> Options {
    Options { rule: rules.iter().map(|rule| rule.parse().unwrap()).collect(), ..Options::default() }
}

#[test]
fn rules_give_other_codecs_and_precisions() {
    let result = Model::transformer().compress(&rules(&[
        "embed*:bits=8",
        "*.q_proj.*:dual,block=64",
        "*.k_proj.*:codec=codebook, clusters=4",
        "*.v_proj.*:lossless",
        "*.o_proj.*:sqnr=20",
        "*.up_proj.*:uniform,step=0.004",
    ]));
    assert_within(result.bits("embed_tokens.weight"), 7.9..=8.1);
    assert_eq!(result.codec("layers.1.attn.q_proj.weight"), Codec::Dual);
    assert_eq!(result.codec("layers.1.attn.k_proj.weight"), Codec::Codebook);
    assert!(result.bits("layers.1.attn.k_proj.weight") < 2.1);
    assert!(result.is_exact("layers.1.attn.v_proj.weight"));
    assert_within(result.sqnr("layers.1.attn.o_proj.weight"), 20.0..=20.3);
    assert_within(result.sqnr("layers.1.mlp.up_proj.weight"), 19.0..=21.0);
    assert!(result.sqnr("layers.1.mlp.down_proj.weight") > 35.0);
}

#[test]
fn the_last_rule_wins_and_keep_wins_over_all() {
    let keep = vec!["layers.1.mlp.{up,gate}_proj.weight".to_owned()];
    let result =
        Model::transformer().compress(&Options { keep, ..rules(&["*:dual", "*.mlp.*:codebook"]) });
    assert_eq!(result.codec("layers.0.attn.q_proj.weight"), Codec::Dual);
    assert_eq!(result.codec("layers.0.mlp.up_proj.weight"), Codec::Codebook);
    assert!(result.is_exact("layers.1.mlp.up_proj.weight"));
}

#[test]
fn a_rule_quantizes_vectors_only_if_it_matches_no_weight() {
    let (model, norm) = (Model::transformer(), "layers.0.norm.weight");
    assert!(model.compress(&rules(&["layers.0.*:dual"])).is_exact(norm));
    assert_eq!(model.compress(&rules(&["*.norm.*:dual"])).codec(norm), Codec::Dual);
}

#[test]
fn a_rule_can_quantize_part_of_a_lossless_archive() {
    let options = Options { codec: Some(Codec::Lossless), ..rules(&["embed*:uniform"]) };
    assert_eq!(Model::transformer().compress(&options).report.quantized_tensors, 1);
}

#[test]
fn keeping_one_of_two_identical_tensors_keeps_both() {
    let mut model = Model::transformer();
    let copy = model.values("embed_tokens.weight").to_vec();
    let options = Options { keep: vec!["lm_head.*".into()], ..Options::default() };
    let result = model.with("lm_head.weight", &[4096, 64], copy).compress(&options);
    assert!(result.is_exact("lm_head.weight") && result.is_exact("embed_tokens.weight"));
}

#[test]
fn a_pattern_that_matches_nothing_is_an_error() {
    let keep = |pattern: &str| Options { keep: vec![pattern.into()], ..Options::default() };
    let model = Model::transformer();
    assert_says(&model.refusal(&keep("q_proj")), "`keep` \"q_proj\" matches no tensor");
    assert_says(&model.refusal(&keep("[")), "is no pattern");
    assert_says(&model.refusal(&rules(&["*:dual", "x*:dual"])), "`rule` \"x*\" matches no tensor");
}

#[test]
fn malformed_rules_say_what_is_wrong() {
    for (rule, words) in [
        ("lm_head", "expected GLOB:SETTINGS"),
        ("x:", "neither a codec"),
        ("x:zip", "\"zip\""),
        ("x:bits=many", "\"bits=many\""),
        ("x:dual,lossless", "repeated"),
        ("x:bits=-1", "must be a positive number"),
        ("x:dual,bits=4", "bits is for codec uniform, not dual"),
    ] {
        assert_says(&rule.parse::<Rule>().unwrap_err().to_string(), words);
    }
}

#[test]
fn a_rule_is_the_same_built_or_parsed() {
    let built = Rule { codec: Some(Codec::Codebook), clusters: Some(4), ..Rule::new("*.mlp.*") };
    assert_eq!(built, "*.mlp.*:codebook,clusters=4".parse().unwrap());
    let rule = vec![Rule { bits: Some(4.0), ..built }];
    let message = Model::transformer().refusal(&Options { rule, ..Options::default() });
    assert_says(&message, "the rule \"*.mlp.*\": bits is for codec uniform, not codebook");
}
