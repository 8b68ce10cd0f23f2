//! Medians with their spread, in Markdown tables.

use super::rig::Profiler;
use std::fmt;

/// One figure from each round.
#[derive(Clone, Default)]
pub struct Series(pub Vec<f64>);

impl Series {
    /// Combines each round's figure with that round's baseline, which cancels slow drift.
    pub fn paired(&self, baseline: &Self, combine: impl Fn(f64, f64) -> f64) -> Self {
        Self(self.0.iter().zip(&baseline.0).map(|(&own, &base)| combine(own, base)).collect())
    }

    /// Such as `1.01× (0.99 to 1.04)`: the median, the least and the most.
    pub fn cell(&self, decimals: usize, unit: &str) -> String {
        let mut sorted = self.0.clone();
        sorted.sort_by(f64::total_cmp);
        let (least, most) = (sorted[0], sorted[sorted.len() - 1]);
        let median = (sorted[(sorted.len() - 1) / 2] + sorted[sorted.len() / 2]) / 2.0;
        format!("{median:.decimals$}{unit} ({least:.decimals$} to {most:.decimals$})")
    }

    /// Such as `1.2% ± 0.1`: the mean, and half of its 95% confidence interval.
    pub fn interval(&self, decimals: usize, unit: &str) -> String {
        /// Student's t for one to ten degrees of freedom. It stays within a tenth of the last.
        const T: [f64; 10] = [12.71, 4.30, 3.18, 2.78, 2.57, 2.45, 2.36, 2.31, 2.26, 2.23];
        let count = self.0.len() as f64;
        let mean = self.0.iter().sum::<f64>() / count;
        let Some(freedom) = self.0.len().checked_sub(2) else {
            return format!("{mean:.decimals$}{unit}");
        };
        let variance = self.0.iter().map(|it| (it - mean).powi(2)).sum::<f64>() / (count - 1.0);
        let half = T[freedom.min(T.len() - 1)] * (variance / count).sqrt();
        format!("{mean:.decimals$}{unit} ± {half:.decimals$}")
    }
}

pub struct Table {
    title: &'static str,
    rows: Vec<Vec<String>>,
}

impl Table {
    pub fn new(title: &'static str, header: &[&str]) -> Self {
        let header: Vec<_> = header.iter().map(|&text| text.to_owned()).collect();
        let rule = vec!["---".to_owned(); header.len()];
        Self { title, rows: vec![header, rule] }
    }

    /// A table with a column for each profiler.
    pub fn beside(title: &'static str, profilers: &[Profiler]) -> Self {
        let labels: Vec<_> = profilers.iter().map(Profiler::label).collect();
        let header: Vec<_> = ["Workload"].into_iter().chain(labels.iter().map(|l| &**l)).collect();
        Self::new(title, &header)
    }

    pub fn row(&mut self, name: &str, cells: impl IntoIterator<Item = String>) {
        self.rows.push([name.to_owned()].into_iter().chain(cells).collect());
    }

    /// A row with the first series as it is, and the others as multiples of it.
    pub fn ratios(&mut self, name: &str, unit: &str, series: &[Series]) {
        let ratio = |own: &Series| own.paired(&series[0], |own, base| own / base).cell(2, "×");
        self.row(name, [series[0].cell(1, unit)].into_iter().chain(series[1..].iter().map(ratio)));
    }
}

impl fmt::Display for Table {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        writeln!(f, "### {}", self.title)?;
        self.rows.iter().try_for_each(|row| write!(f, "\n| {} |", row.join(" | ")))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_interval_is_students() {
        assert_eq!(Series(vec![1.0, 2.0, 3.0, 4.0, 5.0]).interval(2, "%"), "3.00% ± 1.97");
    }

    #[test]
    fn ratios_are_taken_within_each_round() {
        let mut table = Table::new("Cost", &["Work", "Plain", "Profiled"]);
        let series = [vec![10.0, 40.0, 20.0, 30.0], vec![20.0, 40.0, 30.0, 33.0]].map(Series);
        table.ratios("Loop", " ms", &series);
        let row = "| Loop | 25.0 ms (10.0 to 40.0) | 1.30× (1.00 to 2.00) |";
        assert_eq!(table.to_string().lines().last(), Some(row));
    }
}
