use std::{fs, net::TcpListener};

use gpucensus_model::GpuState;
use gpucensus_tests::{process::Signal, receiver::Receiver};

use super::*;

#[test]
fn a_first_audit_is_one_message_and_a_rack_that_goes_dark_another() {
    let (receiver, mut collector) = (Receiver::start(), Collector::start());
    for number in 1..=6 {
        join(&collector, &format!("r{number}"), [number]).tell(|it| set_brake(&mut it.gpus[0], true));
    }
    let options = collector.options.clone();
    collector.options.extend(["--notify-url".into(), receiver.url.clone()]);
    collector.restart();
    let first = receiver.message(1);
    assert!(first["text"].as_str().unwrap().contains("error power_brake: 6 findings on r[1-6]"), "{first}");
    let event = &first["events"][0];
    assert_eq!((line(event), &event["pci"]), ("finding_opened power_brake r1 S1".into(), &"0000:00:00.0".into()));
    let page = event["link"].as_str().unwrap().split_once("/card?id=").unwrap().1;
    assert!(collector.http().get("/card", &[("id", page)]).body.contains("S1") && event["advice"] != "");

    collector.options =
        [options, ["--notify-url", &receiver.url, "--heartbeat", "200ms"].map(String::from).to_vec()].concat();
    collector.restart();
    assert_eq!(
        events(&receiver.message(2)),
        Vec::from_iter((1..=6).map(|it| format!("finding_opened node_offline r{it}")))
    );
}

#[test]
fn a_message_outlasts_a_receiver_that_is_down_and_a_collector_that_dies() {
    let (receiver, elsewhere) = (Receiver::start(), Receiver::start());
    receiver.refuse_with(Some(&format!("307 Moved\r\nlocation: {}", elsewhere.url)));
    let mut collector = Collector::start_with(&["--notify-url", &receiver.url]);
    join(&collector, "a", [1]).tell(|it| it.gpus[0].state = GpuState::Lost);
    collector.process.wait_for_line("redirects are not followed");
    let shown = metrics(&collector);
    assert!(
        shown.contains("gpucensus_notifications_waiting 1")
            && !shown.contains("gpucensus_notification_failures_total 0")
    );
    assert!(!(shown + &collector.process.log()).contains(Receiver::SECRET));

    collector.stop(Signal::KILL);
    receiver.refuse_with(None);
    collector.start_again();
    assert_eq!(receiver.message(1), receiver.refused()[0]);
    wait_until("an empty outbox", || metrics(&collector).contains("gpucensus_notifications_waiting 0"));
    assert_eq!((receiver.messages().len(), elsewhere.messages().len()), (1, 0));
}

#[test]
fn a_receiver_that_hangs_holds_up_no_report_and_no_finding() {
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let collector = Collector::start_with(&["--notify-url", &format!("http://{}/", silent.local_addr().unwrap())]);
    let mut agent = join(&collector, "a", [1, 2]);
    agent.tell(|it| set_brake(&mut it.gpus[0], true));
    let _held = silent.accept().unwrap();
    agent.tell(|it| set_brake(&mut it.gpus[1], true));
    wait_for_history(&collector, &["finding_opened power_brake a S1", "finding_opened power_brake a S2"]);
}

#[test]
fn a_silenced_fault_is_announced_when_its_silence_runs_out() {
    let receiver = Receiver::start();
    let collector = Collector::start_with(&["--notify-url", &receiver.url]);
    let mut agent = join(&collector, "a", [1, 2]);
    let id = silence(&collector, "S1", "1d");
    agent.tell(|it| it.gpus.iter_mut().for_each(|gpu| set_brake(gpu, true)));
    assert_eq!(events(&receiver.message(1)), ["finding_opened power_brake a S2"]);
    silence(&collector, "S1", "1s");
    collector.cli(&["silence", "end", &id]).expect(0);
    assert_eq!(events(&receiver.message(2)), ["silence_ended power_brake a S1"]);
}

#[test]
fn a_test_message_says_whether_it_arrived_and_never_shows_the_url() {
    let (receiver, collector) = (Receiver::start(), Collector::start());
    fs::write(collector.home().join("url"), format!("{}\n", receiver.url)).unwrap();
    let send = |option, value| collector.cli(&["serve", "--notify-test", option, value]);
    send("--notify-url-file", "url").expect(0);
    assert_eq!(receiver.message(1)["test"], true);

    receiver.refuse_with(Some("404 Not Found"));
    let bare = receiver.url.replace("http://", "");
    for (option, value, cause) in [
        ("--notify-url", &receiver.url, "404"),
        ("--notify-url", &bare, "https://"),
        ("--notify-url-file", &receiver.url, "cannot read"),
    ] {
        assert!(!send(option, value).expect_error(cause).stderr.contains(Receiver::SECRET));
    }
}
