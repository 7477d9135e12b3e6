//! Line charts as SVG files.

use std::ops::Range;
use std::path::PathBuf;
use std::{fs, io};

use plotters::coord::Shift;
use plotters::prelude::*;

use super::text;
use crate::archive::Sink;
use crate::output::OutputFile;
use crate::theory::Scheme;
use crate::{Error, Result};

// Plotters rounds coordinates to whole pixels, so a large canvas keeps curves smooth.
const CANVAS: (u32, u32) = (1400, 760);
const LEGEND_WIDTH: u32 = 390;
const LEGEND_LINE: i32 = 38;
const LONGEST_TITLE: usize = 90;
const FONT: (&str, u32) = ("sans-serif", 28);

pub const LEVEL_AXIS: &str = "variance (dB)";
pub const SQNR_AXIS: &str = "SQNR (dB)";

/// Okabe and Ito's palette, which stays distinct with colour blindness, and a grey.
pub const COLORS: [RGBColor; 8] = [
    RGBColor(0, 0, 0),
    RGBColor(0, 114, 178),
    RGBColor(213, 94, 0),
    RGBColor(0, 158, 115),
    RGBColor(230, 159, 0),
    RGBColor(86, 180, 233),
    RGBColor(204, 121, 167),
    RGBColor(140, 140, 140),
];

/// The options of a command that can draw.
#[derive(clap::Args)]
pub struct PlotArgs {
    /// Draw the figures as SVG files in this folder
    #[arg(long, value_name = "DIR")]
    plots: Option<PathBuf>,
    /// Replace figures that exist
    #[arg(short, long, requires = "plots")]
    force: bool,
}

impl PlotArgs {
    /// Writes the plots, if any were asked for. If one is refused, none is written.
    pub fn save(&self, inputs: &[PathBuf], plots: impl FnOnce() -> Vec<Plot>) -> Result<()> {
        let Some(folder) = &self.plots else { return Ok(()) };
        let made: Vec<_> = folder.ancestors().take_while(|folder| !folder.exists()).collect();
        fs::create_dir_all(folder).map_err(Error::io(folder))?;
        let write = |plot: &Plot| {
            let path = folder.join(plot.name).with_extension("svg");
            let mut file = OutputFile::create(&path, self.force, inputs)?;
            file.append(plot.svg().map_err(Error::io(&path))?.as_bytes())?;
            Ok(file)
        };
        let files = plots().iter().map(write).collect::<Result<Vec<_>>>();
        if files.is_err() {
            let _ = made.iter().try_for_each(fs::remove_dir);
        }
        files?.into_iter().try_for_each(OutputFile::commit)
    }
}

/// How a series is drawn.
#[derive(Clone, Copy, PartialEq)]
pub enum Mark {
    /// A line of this width.
    Line(u32),
    Dots,
}

/// One entry of the legend, with its points. Points that are not finite are left out.
pub struct Series {
    label: String,
    color: RGBColor,
    mark: Mark,
    points: Vec<(f64, f64)>,
}

impl Series {
    pub fn new(
        label: impl Into<String>,
        color: RGBColor,
        mark: Mark,
        points: impl IntoIterator<Item = (f64, f64)>,
    ) -> Self {
        let points = points.into_iter().filter(|(x, y)| x.is_finite() && y.is_finite()).collect();
        Self { label: label.into(), color, mark, points }
    }

    /// A line in the colour that the scheme has in every figure.
    pub fn of(scheme: Scheme, width: u32, points: impl IntoIterator<Item = (f64, f64)>) -> Self {
        Self::new(scheme.label(), COLORS[scheme as usize], Mark::Line(width), points)
    }
}

/// A chart with labelled axes, and its legend beside it.
pub struct Plot {
    /// The file's name, without the extension.
    pub name: &'static str,
    pub title: String,
    pub x_label: &'static str,
    pub y_label: &'static str,
    pub series: Vec<Series>,
}

type Area<'a> = DrawingArea<SVGBackend<'a>, Shift>;
type Drawn = Result<(), DrawingAreaErrorKind<io::Error>>;

impl Plot {
    fn svg(&self) -> io::Result<String> {
        let mut svg = String::new();
        self.draw(SVGBackend::with_string(&mut svg, CANVAS).into_drawing_area())
            .map_err(io::Error::other)?;
        Ok(svg)
    }

    fn draw(&self, canvas: Area) -> Drawn {
        canvas.fill(&WHITE)?;
        // Plotters escapes markup, but not the control characters that XML forbids.
        let title: String = text::printable(&self.title).chars().take(LONGEST_TITLE).collect();
        let titled = canvas.margin(16, 0, 0, 0).titled(&title, (FONT.0, 34))?;
        let (chart, legend) = titled.split_horizontally(CANVAS.0 - LEGEND_WIDTH);
        self.draw_chart(&chart)?;
        self.draw_legend(&legend)?;
        canvas.present()
    }

    fn draw_chart(&self, area: &Area) -> Drawn {
        let points = || self.series.iter().flat_map(|series| &series.points);
        let x_range = span(points().map(|point| point.0), 0.01);
        let y_range = span(points().map(|point| point.1), 0.05);
        let mut chart = ChartBuilder::on(area)
            .margin(20)
            .x_label_area_size(80)
            .y_label_area_size(130)
            .build_cartesian_2d(x_range, y_range)?;
        chart
            .configure_mesh()
            .max_light_lines(0)
            .bold_line_style(RGBColor(225, 225, 225))
            .label_style(FONT)
            .x_label_formatter(&tick)
            .y_label_formatter(&tick)
            .x_desc(self.x_label)
            .y_desc(self.y_label)
            .draw()?;
        for series in &self.series {
            let points = series.points.iter().copied();
            match series.mark {
                Mark::Line(width) => {
                    chart.draw_series(LineSeries::new(points, series.color.stroke_width(width)))?
                }
                Mark::Dots => {
                    chart.draw_series(points.map(|at| Circle::new(at, 7, series.color.filled())))?
                }
            };
        }
        Ok(())
    }

    fn draw_legend(&self, area: &Area) -> Drawn {
        for (line, series) in (1..).zip(&self.series) {
            let y = line * LEGEND_LINE;
            match series.mark {
                Mark::Line(width) => {
                    let style = series.color.stroke_width(width.max(3));
                    area.draw(&PathElement::new([(0, y), (40, y)], style))?;
                }
                Mark::Dots => area.draw(&Circle::new((20, y), 7, series.color.filled()))?,
            }
            area.draw(&Text::new(series.label.as_str(), (52, y - 10), FONT))?;
        }
        Ok(())
    }
}

/// The interval that holds the values, widened at each end by this share of its length.
fn span(values: impl Iterator<Item = f64> + Clone, margin: f64) -> Range<f64> {
    let low = values.clone().reduce(f64::min).unwrap_or(0.0);
    let high = values.reduce(f64::max).unwrap_or(0.0);
    let pad = if high > low { margin * (high - low) } else { 1.0 };
    low - pad..high + pad
}

fn tick(value: &f64) -> String {
    // Rounding drops the error that builds up from one tick to the next.
    format!("{}", (value * 1e6).round() / 1e6 + 0.0)
}
