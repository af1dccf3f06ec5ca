//! Work on all cores, with results in order and memory bounded.

use std::sync::Mutex;
use std::sync::mpsc::sync_channel;
use std::thread;

pub fn cores() -> usize {
    thread::available_parallelism().map_or(1, usize::from)
}

/// Has `workers` threads take jobs from one queue, which an error empties. Each is told whether it
/// is the first, which runs on the calling thread.
pub fn drain<J: Send, E: Send>(
    jobs: Vec<J>,
    workers: usize,
    work: impl Fn(bool, &mut dyn Iterator<Item = J>) -> Result<(), E> + Sync,
) -> Result<(), E> {
    let queue = Mutex::new(jobs.into_iter());
    let next = || queue.lock().ok()?.next();
    let run = |is_first| work(is_first, &mut std::iter::from_fn(next)).inspect_err(|_| while next().is_some() {});
    thread::scope(|scope| {
        let others: Vec<_> = (1..workers).map(|_| scope.spawn(|| run(false))).collect();
        let first = run(true);
        others
            .into_iter()
            .map(|other| other.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
            .fold(first, Result::and)
    })
}

/// The jobs' results in order, or an error. It is for jobs that mostly wait, so `workers` may exceed the cores.
pub fn map<J: Sync, T: Send, E: Send>(
    jobs: &[J],
    workers: usize,
    work: impl Fn(&J) -> Result<T, E> + Sync,
) -> Result<Vec<T>, E> {
    let mut results: Vec<Option<T>> = jobs.iter().map(|_| None).collect();
    drain(jobs.iter().zip(&mut results).collect(), workers.min(jobs.len()), |_, jobs| {
        for (job, result) in jobs {
            *result = Some(work(job)?);
        }
        Ok(())
    })?;
    Ok(results.into_iter().flatten().collect())
}

/// The same for work that cannot fail.
pub fn each<J: Sync, T: Send>(jobs: &[J], workers: usize, work: impl Fn(&J) -> T + Sync) -> Vec<T> {
    let Ok(results) = map(jobs, workers, |job| Ok::<_, std::convert::Infallible>(work(job)));
    results
}

/// Runs `work` on each job and hands the results to `consume` in the jobs' order.
///
/// At most about two results per core wait in memory. When `consume` returns, no more jobs start.
/// A panic in a worker ends the results early, and is raised again here before anyone can take
/// them for complete.
pub fn ordered<J, T: Send, R>(
    jobs: impl Iterator<Item = J> + Send,
    work: impl Fn(J) -> T + Sync,
    consume: impl FnOnce(&mut dyn Iterator<Item = T>) -> R,
) -> R {
    let workers = cores();
    let (jobs, work) = (&Mutex::new(jobs.fuse()), &work);
    thread::scope(|scope| {
        let (queue, pending) = sync_channel(2 * workers);
        for queue in vec![queue; workers] {
            scope.spawn(move || {
                // A job's place in the queue is taken under the same lock as the job.
                let next = || {
                    let mut jobs = jobs.lock().ok()?;
                    let (deliver, result) = sync_channel(1);
                    let job = jobs.next()?;
                    queue.send(result).ok()?;
                    Some((job, deliver))
                };
                while next().is_some_and(|(job, deliver)| deliver.send(work(job)).is_ok()) {}
            });
        }
        consume(&mut pending.into_iter().map_while(|result| result.recv().ok()))
    })
}

#[cfg(test)]
mod tests {
    use super::ordered;

    #[test]
    fn results_keep_their_order() {
        let squares = ordered(0..5000u64, |n| n * n, |results| results.collect::<Vec<_>>());
        assert_eq!(squares, (0..5000).map(|n| n * n).collect::<Vec<_>>());
    }

    #[test]
    fn an_early_stop_ends_endless_jobs() {
        assert_eq!(ordered(0u64.., |n| n, |results| results.nth(100)), Some(100));
    }

    #[test]
    fn a_dead_worker_is_never_a_short_success() {
        let run = || ordered(0..100, |n| assert_ne!(n, 50), |results| results.count());
        assert!(std::panic::catch_unwind(run).is_err());
    }
}
