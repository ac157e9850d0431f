//! Random jobs on a provider that is slow, fails with or without effect, and whose TaskManagers hang and die.

use fastrand::Rng;

use super::*;

const QUOTA: usize = 5;

#[test]
fn whatever_goes_wrong_the_jobs_get_their_slots_and_nothing_is_left() {
    for seed in 0..300 {
        let result = std::panic::catch_unwind(|| run(seed));
        assert!(result.is_ok(), "with the seed {seed}");
    }
}

fn run(seed: u64) {
    let mut random = Rng::with_seed(seed);
    let (slots, most, least) = (random.usize(1..=3), random.usize(2..=6), random.usize(0..=1));
    let rules = Rules { seed, slots, min_slots: least, max_slots: most * slots, ..rules() };
    let (mut it, mut jobs) = (Supplied::new(rules.clone()), Vec::new());
    let quotas = || Event::Quotas([("team".into(), Quota { slots: Some(QUOTA), jobs: None })].into());
    it.cluster.handle(quotas());
    let tenant = |number: u8| Some(if number.is_multiple_of(2) { "team" } else { "other" });

    for number in 1..=250 {
        let name = random.choice(it.names());
        match (random.u32(..100), name) {
            (0..5, _) => {
                jobs.push((number, random.u32(1..=6)));
                it.submit(number, tenant(number), jobs[jobs.len() - 1].1);
            }
            (5..8, _) if !jobs.is_empty() => {
                it.cluster.handle(Event::Cancel(JobId([jobs.remove(random.usize(..jobs.len())).0; 16])));
            }
            (8, _) => {
                // Another JobManager takes over, and resumes the jobs.
                it = Supplied::after(Rules { seed: random.u64(..), ..rules.clone() }, it.workers);
                it.cluster.handle(quotas());
                jobs.iter().for_each(|&(number, slots)| it.submit(number, tenant(number), slots));
            }
            (9..12, Some(name)) => it.kill(&name),
            (12..15, Some(name)) => it.disconnect(&name),
            (15..17, Some(name)) => {
                it.disconnect(&name);
                it.workers.remove(&name);
            }
            (17..35, Some(name)) => it.connect(&name),
            (35..42, _) => it.answer(random.bool(), false),
            (42..80, _) => {
                if let Some(Order::Release(name)) = &it.cluster.ordered
                    && let Some(link) = it.links.get(name)
                {
                    let report = it.cluster.machine.task_managers().into_iter().find(|it| it.member.name == *name);
                    assert!(report.unwrap().is_draining, "{link:?} could be given a task as it is released");
                }
                it.answer(true, true);
            }
            _ => it.cluster.wait(Duration::from_millis(random.u64(..4000))),
        }
        assert!(it.workers.len() <= most, "more than the maximum");
    }

    // From here on all is well.
    let calm = |it: &mut Supplied, seconds: u32| {
        for _ in 0..seconds {
            it.connect_all();
            it.pass(1);
        }
    };
    calm(&mut it, 100);
    let holders = Vec::from_iter(it.cluster.slots.values().flatten().flatten().map(|slot| slot.job.0[0]));
    let held_by = |number: u8| holders.iter().filter(|&&holder| holder == number).count();
    let admitted = jobs.iter().filter(|&&(number, _)| tenant(number) == Some("team") && held_by(number) > 0);
    let claimed: usize = admitted.map(|&(_, needed)| needed as usize).sum();
    assert!(claimed <= QUOTA);
    for &(number, needed) in &jobs {
        let lacking = needed as usize - held_by(number);
        let is_over_quota = tenant(number) == Some("team") && held_by(number) == 0 && claimed + lacking > QUOTA;
        let is_over_limit = holders.len() + lacking > rules.max_slots;
        assert!(lacking == 0 || is_over_quota || is_over_limit, "job {number} waits: {}", it.waiting(number));
    }
    let (starts, idle) = (it.starts.len(), it.cluster.slots_held().iter().filter(|&&held| held == 0).count());
    assert!(idle <= least, "{idle} are idle");
    calm(&mut it, 30);
    assert_eq!(it.starts.len(), starts, "they come and go");

    jobs.iter().for_each(|&(number, _)| it.cluster.handle(Event::Cancel(JobId([number; 16]))));
    calm(&mut it, 15);
    assert_eq!((it.workers.len(), it.links.len()), (least, least));
}
