//! A private slurmctld on loopback.

use std::{fs, net::TcpListener, path::Path, process::Command};

use tempfile::TempDir;

use crate::{
    process::{Finished, Process, run},
    reserve_port, wait_until,
};

pub struct Slurm {
    pub controller: Process,
    folder: TempDir,
    /// Every node's address, so that slurmctld looks up no name and calls nobody else.
    _silent_node: TcpListener,
}

impl Slurm {
    /// Configured by `export slurm`. `gpucensus` runs a command, and gives its output.
    pub fn start(gpucensus: impl Fn(&[&str]) -> String) -> Self {
        let (folder, silent_node) = (tempfile::tempdir().unwrap(), TcpListener::bind("127.0.0.1:0").unwrap());
        let (path, port, node_port) =
            (folder.path().display(), reserve_port(), silent_node.local_addr().unwrap().port());
        let user = run(Command::new("id").arg("-un")).expect(0).stdout;
        let settings = format!(
            "ClusterName=test\nSlurmctldHost=localhost(127.0.0.1)\nSlurmctldPort={port}\nSlurmUser={user}\
             CommunicationParameters=NoCtldInAddrAny,NoInAddrAny\nAuthType=auth/none\nCredType=cred/none\nMpiDefault=none\n\
             MailProg=/bin/true\nStateSaveLocation={path}\nSlurmctldPidFile={path}/pid\nSelectType=select/cons_tres\n\
             SlurmdTimeout=0\nSlurmdPort={node_port}\nNodeName=DEFAULT CPUs=8\n"
        );
        let addressed = |line: &str| match line.strip_prefix("NodeName=").and_then(|rest| rest.split(' ').next()) {
            Some(names) => {
                let count = gpucensus_model::hostlist::expand(names).unwrap().len();
                format!("{line} NodeAddr={}\n", vec!["127.0.0.1"; count].join(","))
            }
            None => format!("{line}\n"),
        };
        let export = |file| gpucensus(&["export", "slurm", "--only", file]);
        let nodes: String = export("slurm.conf").lines().map(addressed).collect();
        fs::write(
            folder.path().join("slurm.conf"),
            format!("{settings}{nodes}PartitionName=main Nodes=ALL Default=YES\n"),
        )
        .unwrap();
        fs::write(folder.path().join("gres.conf"), export("gres.conf")).unwrap();

        let mut controller = Process::spawn(command("/usr/sbin/slurmctld", folder.path()).args(["-D", "-i"]));
        controller.wait_for_line("Running as primary controller");
        let slurm = Self { controller, folder, _silent_node: silent_node };
        wait_until("slurmctld", || slurm.shell("scontrol show node").code == Some(0));
        slurm
    }

    pub fn shell(&self, script: &str) -> Finished {
        run(command("sh", self.folder.path()).args(["-ec", script]))
    }
}

fn command(program: &str, folder: &Path) -> Command {
    let mut command = Command::new(program);
    command.env("SLURM_CONF", folder.join("slurm.conf")).current_dir(folder);
    command
}
