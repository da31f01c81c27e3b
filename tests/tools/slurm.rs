use crate::support::{Done, Lab, list, timeless};
use crate::sweeps::sweep;

#[test]
#[ignore = "needs Slurm: run it under .ci/with-slurm"]
fn a_job_array_with_a_killed_task_ends_as_a_local_sweep() {
    // The test cancels a job by name, which it must not do on a cluster that people use.
    assert!(
        std::env::var_os("SOUNDWOOD_TEST_SLURM").is_some(),
        "run this under .ci/with-slurm"
    );
    let lab = Lab::new();
    let local = timeless(lab.result(&sweep("--out local")));

    // While this lock is held, the second task cannot train its teacher, so it is surely running when it is killed.
    let submit =
        sweep("--out 'on cluster' --slurm --partition test --time 5 --wait -- --job-name=array");
    lab.result(&sweep("--out 'on cluster' --shard 1/6"));
    let lock = soundwood::files::Lock::take(&lab.path("on cluster/teachers/1")).unwrap();
    let waiting = lab.start(&submit);
    lab.wait_for("on cluster/cells/2-seed-0-depth-2/result.json");
    let job = lab.tool("squeue", "--noheader --name=array --format=%F");
    let job = job.lines().next().unwrap();
    lab.wait_for(&format!("on cluster/slurm/{job}_2.log"));
    assert_eq!(
        lab.tool(
            "squeue",
            &format!("--noheader --jobs={job}_2 --format=%P,%l")
        )
        .trim(),
        "test,5:00"
    );
    lab.tool("scancel", &format!("{job}_2"));
    assert_eq!(Done::of(waiting).status, 2);
    drop(lock);
    assert_eq!(list(&lab.result("report 'on cluster'")["missing"]).len(), 3);

    assert_eq!(timeless(lab.result(&submit)), local);
    let logs = std::fs::read_dir(lab.path("on cluster/slurm")).unwrap();
    let logs = logs.filter(|entry| entry.as_ref().unwrap().path().extension().unwrap() == "log");
    assert_eq!(logs.count(), 3, "only the killed task ran again");
}
