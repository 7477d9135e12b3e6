//! `dusq design`, and `compress --design`.

use std::fs;

use dusq::Archive;
use dusq::theory::{Design, LevelRange, Scheme};

use crate::assert_near;
use crate::command::{Folder, number};

#[test]
fn the_table_has_the_papers_figures() {
    let table = Folder::new().run("design");
    for figure in ["1.08739", "7.0707", "0.41975", "0.68234", "2.0078125", "5.553", "1.703"] {
        assert!(table.contains(figure), "no {figure} in\n{table}");
    }
}

#[test]
fn compress_quantizes_exactly_as_a_design_file_says() {
    // A ramp through the threshold, so that both modes and all their cells are used.
    let values: Vec<f32> = (0..8192).map(|i| (i as f32).sin() * i as f32 * 5e-6).collect();
    let folder = Folder::with_model(&[("w", 128, values.clone())]);
    let json = folder.run("design --range -46:-26 --block 64 --json");
    fs::write(folder.path("design.json"), json).unwrap();
    folder.run("compress model.safetensors -o out.dusq --codec dual --design design.json");

    let archive = Archive::open(folder.path("out.dusq")).unwrap();
    let decoded: Vec<f32> = archive.only_tensor().unwrap().decode().unwrap();
    let design = Design::new(LevelRange::new(-46.0, -26.0).unwrap(), 64);
    for (block, decoded) in values.chunks(64).zip(decoded.chunks(64)) {
        let variance = block.iter().map(|&x| f64::from(x * x)).sum::<f64>() / 64.0;
        let quantizer = Scheme::Dual.quantizer(&design, variance.sqrt());
        for (&value, &decoded) in block.iter().zip(decoded) {
            assert_near(decoded.into(), quantizer.quantize(value.into()), 1e-8);
        }
    }
}

#[test]
fn moving_the_range_scales_the_design_and_the_block_sets_the_rate() {
    let folder = Folder::new();
    let (paper, moved) = (folder.json("design"), folder.json("design --range -55:-30 --block 16"));
    for key in ["small_step", "large_step", "threshold"] {
        assert_near(number(&moved[key]) / number(&paper[key]), 0.01, 1e-9);
    }
    for scheme in 0..Scheme::ALL.len() {
        let [paper, moved] = [&paper, &moved].map(|all| &all["schemes"][scheme]["average_sqnr_db"]);
        assert_near(number(moved), number(paper), 1e-6);
    }
    assert_eq!(number(&moved["schemes"][0]["bits"]), 2.0625);
}

#[test]
fn plots_have_axes_and_a_legend_and_replace_nothing_unasked() {
    let folder = Folder::new();
    folder.run("design --plots figures");
    for (figure, labels) in [
        (2, ["step Δ", "SQNR (dB)", "Δopt = 1.087"]),
        (3, ["variance (dB)", "SQNR (dB)", "single, step Δ2"]),
        (4, ["scale factor c", "average SQNR", "best c = 0.41976"]),
        (5, ["iteration", "deviation", "iterates of σd"]),
        (6, ["iteration", "deviation", "iterates of σt"]),
        (8, ["variance (dB)", "SQNR (dB)", "single, step Δ1"]),
        (9, ["variance (dB)", "SQNR (dB)", "μ-law"]),
    ] {
        let svg = folder.read(&format!("figures/figure-{figure}.svg"));
        assert!(labels.iter().all(|label| svg.contains(label)), "figure {figure}");
    }

    fs::remove_file(folder.path("figures/figure-2.svg")).unwrap();
    fs::write(folder.path("figures/figure-9.svg"), "mine").unwrap();
    folder.assert_refused("design --plots figures", "--force");
    assert_eq!(folder.read("figures/figure-9.svg"), "mine");
    assert_eq!(fs::read_dir(folder.path("figures")).unwrap().count(), 6);
    folder.run("design --plots figures --force");
    assert!(folder.read("figures/figure-9.svg").starts_with("<svg"));
}

#[test]
fn the_widest_and_narrowest_ranges_can_be_drawn() {
    for range in ["-300:300", "0:0.1"] {
        let folder = Folder::new();
        folder.run(&format!("design --range {range} --plots figures"));
        assert!(folder.read("figures/figure-4.svg").contains("best c"));
    }
}

#[test]
fn mistakes_are_named() {
    let folder = Folder::with_model(&[("w", 2, vec![1.0, -2.0])]);
    folder.assert_refused("design --range 10:-15", "LOW:HIGH");
    folder.assert_refused("design --block 100", "power of two");

    folder.assert_refused("analyze . --plots new/figures", "inside");
    assert!(!folder.path("new").exists());

    let compress = "compress model.safetensors --codec dual --design design.json";
    folder.assert_refused(compress, "design.json");
    for (json, cause) in [
        (r#"{"block": 128, "small_step": 1, "large_step": 2}"#, "threshold"),
        (r#"{"block": 128, "small_step": -1, "large_step": 2, "threshold": 1}"#, "positive"),
    ] {
        fs::write(folder.path("design.json"), json).unwrap();
        folder.assert_refused(compress, cause);
    }
    assert!(!folder.path("model.dusq").exists());
}
