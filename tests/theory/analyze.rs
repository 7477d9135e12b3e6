//! `dusq analyze`, on sources whose answers are known.

use dusq::theory::{Design, LevelRange, Scheme, deviation_at};
use serde_json::Value;

use crate::assert_near;
use crate::command::{Folder, number};
use crate::common::{gaussian, laplacian};

const ANALYZE: &str = "analyze model.safetensors";

fn numbers(array: &Value) -> Vec<f64> {
    array.as_array().unwrap().iter().map(number).collect()
}

#[test]
fn a_laplacian_of_any_scale_measures_as_the_theory_says() {
    let design = Design::new(LevelRange::PAPER, 4096);
    for (deviation, option) in [(0.02, ""), (1e-30, " --exact"), (1e30, "")] {
        let folder = Folder::with_model(&[("w", 600, laplacian(600_000, deviation, 1))]);
        // Long blocks, since the theory takes a block's variance to be the source's.
        let report = folder.json(&format!("{ANALYZE} --block 4096{option}"));
        assert_eq!(report["sampled"], option.is_empty());
        let tensor = &report["tensors"][0];
        assert_near(number(&tensor["rms"]) / f64::from(deviation), 1.0, 0.01);
        assert_near(number(&tensor["kurtosis"]), 6.0, 0.3);
        assert_near(number(&tensor["laplacian_distance"]), 0.0, 0.005);
        assert!(number(&tensor["fitted_sqnr_db"]) > 8.9);

        let levels = numbers(&report["sweep"]["variances_db"]);
        for (index, scheme) in Scheme::ALL.into_iter().enumerate() {
            let curve = &report["sweep"]["schemes"][index];
            for (&level, measured) in levels.iter().zip(numbers(&curve["sqnr_db"])) {
                assert_near(measured, design.sqnr(scheme, deviation_at(level)), 0.12);
            }
            assert_near(number(&curve["average_sqnr_db"]), design.average_sqnr(scheme), 0.08);
        }
    }
}

#[test]
fn a_gaussian_is_told_from_a_laplacian() {
    let values = gaussian(1 << 17, 1.0, 2);
    let report = Folder::with_model(&[("w", 128, values)]).json(ANALYZE);
    assert_near(number(&report["overall"]["kurtosis"]), 3.0, 0.05);
    assert_near(number(&report["overall"]["mean_magnitude"]), 0.798, 0.003);
    assert_near(number(&report["overall"]["laplacian_distance"]), 0.124, 0.004);
}

#[test]
fn blocks_are_counted_by_variance_and_mode() {
    // Three blocks of variance 1 to one of variance 9, so the tensor's is 3.
    let values =
        (0..8192).map(|i| [1.0, -1.0][i % 2] * [1.0, 1.0, 1.0, 3.0][i / 128 % 4]).collect();
    let report = Folder::with_model(&[("w", 64, values)]).json(ANALYZE);
    let spread = numbers(&report["overall"]["block_variances_db"]);
    spread.iter().zip([-4.77, -4.77, 4.77]).for_each(|(&ours, db)| assert_near(ours, db, 0.05));
    assert_eq!(report["overall"]["small_mode_share"], 0.75);
    let shares = numbers(&report["sweep"]["small_mode_shares"]);
    assert_eq!((shares[0], shares[25]), (1.0, 0.0));
}

#[test]
fn the_codecs_figures_are_those_of_compress() {
    let folder = Folder::with_model(&[("w", 576, laplacian(576 * 500, 0.02, 1))]);
    let tensor = &folder.json(&format!("{ANALYZE} --exact"))["tensors"][0];
    let published = format!(" --reference-std {}", tensor["rms"]);
    for (key, option) in [("sqnr_db", &*published), ("fitted_sqnr_db", "")] {
        folder.run(&format!("compress model.safetensors -o out.dusq -f --codec dual{option}"));
        let compared = folder.json("compare model.safetensors out.dusq");
        assert_near(number(&tensor[key]), number(&compared["overall"]["sqnr_db"]), 0.002);
    }
}

#[test]
fn rows_that_straddle_blocks_add_up_to_the_whole_tensor() {
    let (row_len, rows) = (100, 301);
    let mut values = laplacian(row_len * rows, 1.0, 1);
    values.iter_mut().enumerate().for_each(|(i, x)| *x *= (1 + i / row_len % 5) as f32);
    let report = Folder::with_model(&[("w", row_len, values.clone())]).json(ANALYZE);
    let energy = |row: &[f32]| row.iter().map(|&x| f64::from(x * x)).sum::<f64>();
    for scheme in 0..Scheme::ALL.len() {
        let sqnrs = numbers(&report["rows"]["schemes"][scheme]["sqnr_db"]);
        assert_eq!(sqnrs.len(), rows);
        let noises =
            values.chunks(row_len).zip(sqnrs).map(|(row, db)| energy(row) / 10f64.powf(db / 10.0));
        let whole = number(&report["sweep"]["schemes"][scheme]["sqnr_db"][15]);
        assert_near(10.0 * (energy(&values) / noises.sum::<f64>()).log10(), whole, 0.005);
    }
}

#[test]
fn only_weights_are_measured_unless_others_are_named() {
    let mut broken = laplacian(4096, 1.0, 1);
    broken[7] = f32::NAN;
    let folder = Folder::with_model(&[
        ("weight", 64, laplacian(4096, 1.0, 1)),
        ("broken", 64, broken),
        ("mask", 64, (0..4096).map(|i| (i % 2) as f32).collect()),
        ("small", 3, vec![1.0, -2.0, 0.5]),
        ("zeros", 64, vec![0.0; 4096]),
    ]);
    let names = |options: &str| {
        let report = folder.json(&format!("{ANALYZE}{options}"));
        let tensors = report["tensors"].as_array().unwrap().iter();
        let measured: Vec<_> = tensors.map(|tensor| tensor["name"].as_str().unwrap()).collect();
        format!("{measured:?} {}", report["skipped"])
    };
    assert_eq!(names(""), r#"["weight"] ["broken"]"#);
    assert_eq!(names(" --tensor s* --tensor zeros"), r#"["small"] ["zeros"]"#);
    folder.assert_refused(&format!("{ANALYZE} --tensor none"), "matches --tensor");
    folder.assert_refused(&format!("{ANALYZE} --tensor zeros"), "all zeros");
    folder.assert_refused(&format!("{ANALYZE} --clusters 1"), "from 2 to");
    folder.run(&format!("{ANALYZE} --tensor * --clusters 4 --plots all"));
    folder.run(&format!("{ANALYZE} --tensor mask --clusters 4 --plots mask"));
}

#[test]
fn a_tensors_name_stays_text_in_tables_and_plots() {
    let folder = Folder::with_model(&[("<b>&\u{1b}[2J", 64, laplacian(4096, 1.0, 1))]);
    let table = folder.run(&format!("{ANALYZE} --plots figures"));
    let svg = folder.read("figures/figure-11.svg");
    assert!(table.contains(r"<b>&\u{1b}[2J") && !table.contains('\u{1b}'));
    assert!(svg.contains(r"&lt;b&gt;&amp;\u{1b}[2J") && !svg.contains('\u{1b}'));
    assert!(folder.read("figures/figure-10.svg").contains("dual-mode, in theory"));
}

#[test]
fn the_report_does_not_depend_on_the_thread_count() {
    let tensors = [("a", 1000, laplacian(700_000, 0.1, 1)), ("b", 64, laplacian(4096, 3.0, 1))];
    let folder = Folder::with_model(&tensors);
    let with =
        |threads| folder.json(&format!("{ANALYZE} --exact --clusters 8 --threads {threads}"));
    assert_eq!(with(1), with(3));
}

#[test]
fn every_start_finds_the_lloyd_max_quantizer_of_a_laplacian() {
    let report = Folder::with_model(&[("w", 1024, laplacian(1 << 19, 0.02, 1))])
        .json(&format!("{ANALYZE} --clusters 4"));
    let factors = report["starts"]["by_factor"].as_array().unwrap();
    for start in factors.iter().flat_map(|row| [&row["both_bounds"], &row["lower_bound"]]) {
        // The optimum for four levels has 7.54 dB, and an entropy of 1.73 bits.
        assert_near(number(&start["sqnr_db"]), 7.54, 0.04);
        assert_near(number(&start["bits"]), 1.73, 0.02);
        assert!(number(&start["start_sqnr_db"]) < number(&start["sqnr_db"]));
    }
    // Even centres span the outliers, so they start further off than those that follow the density.
    let start_sqnr = |row: &Value| number(&row["both_bounds"]["start_sqnr_db"]);
    assert!(start_sqnr(&factors[0]) + 3.0 < start_sqnr(factors.last().unwrap()));
}
