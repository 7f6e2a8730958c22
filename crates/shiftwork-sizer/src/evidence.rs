//! What noisy readings show: whether more threads pay, and whether the load has changed.

use crate::meter::{Reading, Slice};
use crate::sample::Sample;

/// Fewer say nothing of their own noise.
pub(crate) const FEWEST_SLICES: usize = 3;
/// The gain that more threads must bring for each unit of step: 9% for twice as many.
const WORTH: f64 = 0.12;
/// How far a machine's own speed wanders between readings, unseen within either.
const DRIFT: f64 = 0.03;
/// How much a falling share of successes counts against a gain.
const COST_OF_FAILURES: f64 = 0.5;
/// A fall this small costs nothing, or the search could not step onto a limit that it cannot hit exactly.
const FAIR_SPOILAGE: f64 = 0.25;
/// Some systems count CPU time no finer than this.
const CPU_TICK: f64 = 0.01;

/// What the larger of two limits brings.
pub(crate) struct Gain {
    /// The logarithm of the ratio of their throughputs, less the cost of more failures.
    pub(crate) size: f64,
    pub(crate) is_worth_it: bool,
    /// Measuring for longer would hardly change that.
    pub(crate) is_certain: bool,
}

impl Gain {
    /// `tried` is the newer of the two readings, and `step` the logarithm of the limits' ratio.
    pub(crate) fn between(
        fewer: Reading,
        more: Reading,
        tried: Reading,
        step: f64,
        sample: &Sample,
    ) -> Self {
        let counted = (more.rate / fewer.rate).ln();
        let noise = more.error.hypot(fewer.error).hypot(DRIFT);

        // CPU use follows throughput, and is far steadier when tasks differ in length. But spinning
        // and the process's other threads are in it too, so the counts must bear it out.
        let by_cpu = (more.cpus / fewer.cpus).ln();
        let cpu_noise = (CPU_TICK / (tried.cpus * tried.time)).max(noise / 4.0);
        let trusts_cpu = (0.2..fewer.busy + 0.5).contains(&fewer.cpus)
            && cpu_noise < noise
            && (by_cpu - counted).abs() < 3.0 * noise;
        let (size, error) = if trusts_cpu { (by_cpu, cpu_noise) } else { (counted, noise) };
        // Threads that are turned away do harm, which also shows much sooner than a gain of zero.
        let spoilage = (fewer.success_share() / more.success_share()).ln();
        let size = size - COST_OF_FAILURES * (spoilage - FAIR_SPOILAGE).max(0.0);

        let needed = (WORTH * step).max(error).min(step / 4.0);
        let is_clear = (size - needed).abs() > 2.0 * error;
        // On full CPUs, new threads seem to gain until they too have met their slow tasks.
        let is_suspect = sample.is_mostly_used(fewer.cpus) && size > by_cpu + step / 4.0;
        let is_certain = (is_clear || error < step / 8.0) && !(is_suspect && tried.slices < 7);

        // Arrivals set the rate, so all that threads can do is end the waiting at no cost.
        let ends_waiting = !more.is_backlogged
            && !sample.is_mostly_used(more.cpus)
            && (more.task_time() / fewer.task_time()).ln() < step / 4.0 + 2.0 * noise;
        // More threads may end enough tasks to tell.
        let is_too_few = !is_clear && error > step / 3.0 && tried.ended < 50.0;
        Self { size, is_certain, is_worth_it: size > needed || ends_waiting || is_too_few }
    }
}

/// Whether the latest slices show another load than the earlier ones, and if so, a slower one.
pub(crate) fn change_of_load(slices: &[Slice], sample: &Sample) -> Option<bool> {
    let split = slices.len().checked_sub(FEWEST_SLICES).filter(|&old| old >= FEWEST_SLICES)?;
    let (old, new) = (Reading::of(&slices[..split]), Reading::of(&slices[split..]));
    let (least_cpus, most_cpus) = (old.cpus.min(new.cpus), old.cpus.max(new.cpus));
    if most_cpus > (3.0 * least_cpus).max(sample.cpus as f64 / 2.0) {
        return Some(new.cpus > old.cpus);
    }
    let slowdown = (new.task_time() / old.task_time()).ln();
    let noise = old.error * (split as f64 / FEWEST_SLICES as f64).sqrt();
    // Without a backlog, the number of busy workers is itself a guess.
    let least = if new.is_backlogged { 0.4 } else { 0.6 };
    let is_change = slowdown.abs() > (3.0 * noise + 2.0 / new.ended.sqrt()).max(least);
    is_change.then_some(slowdown > 0.0)
}
