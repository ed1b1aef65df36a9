//! Every contestant works that can run on this machine and back end. No test judges a time.

use fastsgx_benches::{groups, Bound, Result};

#[test]
fn every_available_contestant_answers_correctly_run_after_run() -> Result<()> {
    for group in groups() {
        for contestant in &group.contestants {
            assert_eq!(contestant.variants.is_empty(), contestant.skipped.is_some());
            for variant in &contestant.variants {
                println!("{}/{} {}", group.name, contestant.name, variant.label);
                let mut runner = variant.set_up()?;
                runner.run(1)?;
                let transitions = runner.run(70)?.transitions;
                if contestant.name.starts_with("sdk_ecall") {
                    assert!(transitions >= Some(1.0), "{transitions:?}");
                } else if ["actor", "attested", "fastsgx", "sdk"]
                    .iter()
                    .any(|it| contestant.name.starts_with(it))
                {
                    assert!(
                        transitions.is_some(),
                        "it has an enclave, so it counts its transitions"
                    );
                }
            }
        }
    }
    Ok(())
}

#[test]
fn targets_and_baselines_name_real_contestants() {
    for group in groups() {
        let targets = group.targets.iter().flat_map(|target| [&*target.ours, &*target.theirs]);
        let baselines = group.contestants.iter().filter_map(|one| one.baseline.as_deref());
        for name in targets.chain(baselines) {
            assert!(group.contestants.iter().any(|one| one.name == name), "{}/{name}", group.name);
        }
    }
}

#[test]
fn a_bound_is_judged_in_the_right_direction() {
    assert_eq!(Bound::AtMost(1.25).judge(125.0, 100.0), (1.25, true));
    assert_eq!(Bound::AtMost(1.25).judge(150.0, 100.0), (1.5, false));
    assert_eq!(Bound::AsFast(1.5).judge(100.0, 200.0), (2.0, true));
    assert_eq!(Bound::AsFast(1.5).judge(200.0, 100.0), (0.5, false));
}
