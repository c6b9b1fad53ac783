use gpucensus_tests::{
    agent::{FakeNode, Scenario},
    postgres::Postgres,
    receiver::Receiver,
    slurm::Slurm,
};

use super::{drain::commands, *};

#[test]
#[ignore = "needs PostgreSQL, slurmctld and slurm-client"]
fn a_card_drops_is_announced_silenced_drained_and_replaced_and_its_node_comes_back() {
    let (server, receiver) = (Postgres::start(), Receiver::start());
    let url = server.database();
    let options = ["--db", &url, "--heartbeat", "1s", "--notify-url", &receiver.url, "--notify-severity", "error"];
    let (a, b) = (Collector::start_with(&options), Collector::start_with(&options));
    let mut node = FakeNode::new("gpu1", Scenario::h100s(1, 4));
    let join = a.token("join");
    let mut agent = node.start(&join);
    let cards = b.wait_for_json(&["gpus", "state = ok"], |gpus| gpus.as_array().unwrap().len() == 4);
    let serial = cards[3]["serial"].as_str().unwrap();
    let slurm = Slurm::start(|arguments| b.cli(arguments).expect(0).stdout);
    // With no slurmd, this is the way out of the state UNKNOWN.
    slurm.shell("for state in DOWN RESUME; do scontrol update NodeName=gpu1 State=$state Reason=start; done").expect(0);
    let reconcile = || {
        let script = commands(&b, "slurm", &slurm.shell("scontrol show node").expect(0).stdout).stdout;
        slurm.shell(&script).expect(0);
        slurm.shell("sinfo -h -o '%T %E'").expect(0).stdout
    };

    node.change(|it| it.gpus[3].fall_off_the_bus());
    assert_eq!(events(&receiver.message(1)), [format!("finding_opened gpu_lost gpu1 {serial}")]);
    silence(&b, serial, "14d");
    let drained = reconcile();
    assert!(
        drained.starts_with("drained") && drained.contains("gpucensus: GPU at") && drained.ends_with("is lost\n"),
        "{drained}"
    );

    agent.stop(gpucensus_tests::process::Signal::TERM);
    node.change(|it| {
        it.gpus.truncate(3);
        it.add_file("proc/sys/kernel/random/boot_id", "the next boot");
    });
    let _agent = node.start(&join);
    a.wait_for_json(&["gpus", "state = missing"], |gpus| gpus[0]["serial"] == serial);
    assert_eq!(errors(&a, &[]), [format!("covered gpu_missing {serial}")]);
    assert_eq!(reconcile(), drained);

    node.change(|it| it.gpus.push(Scenario::h100s(2, 4).gpus.remove(3)));
    b.wait_for_json(&["gpus", "state = ok"], |gpus| gpus.as_array().unwrap().len() == 4);
    assert!(!reconcile().contains("drain"));
    assert_eq!(events(&receiver.message(2)), [format!("finding_closed gpu_lost gpu1 {serial}")]);

    wait_until("an empty outbox", || metrics(&a).contains("gpucensus_notifications_waiting 0"));
    assert_eq!(receiver.messages().len(), 2);
    let life: Vec<_> = history(&a).into_iter().filter(|line| line.ends_with(serial)).collect();
    assert_eq!(life, ["opened", "closed"].map(|step| format!("finding_{step} gpu_lost gpu1 {serial}")));
    assert!(a.cli(&["show", serial]).expect(0).stdout.contains("H100"));
}
