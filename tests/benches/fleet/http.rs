//! The least HTTP/1.1 client that will do: a library's own time would be much of a 0.1 ms answer.

use std::{
    io::{BufRead, BufReader, Read, Write},
    net::TcpStream,
    time::{Duration, Instant},
};

use anyhow::ensure;
use gpucensus_tests::collector::Collector;

pub struct Http {
    socket: BufReader<TcpStream>,
    token: String,
    body: Vec<u8>,
}

impl Http {
    pub fn connect(collector: &Collector) -> anyhow::Result<Self> {
        let socket = TcpStream::connect(&collector.address)?;
        socket.set_nodelay(true)?;
        let token = collector.admin_token().secret.expose().to_owned();
        Ok(Self { socket: BufReader::with_capacity(1 << 18, socket), token, body: Vec::new() })
    }

    /// The body of a 200, and the time from the first byte sent to the last received.
    pub fn get(&mut self, target: &str) -> anyhow::Result<(&str, Duration)> {
        self.body.clear();
        let start = self.send(target)?;
        let (status, mut length) = (self.line()?, None);
        while let Some(header) = Some(self.line()?).filter(|line| !line.is_empty()) {
            length = length.or(header.strip_prefix("content-length: ").and_then(|bytes| bytes.parse().ok()));
        }
        match length {
            Some(length) => self.read(length)?,
            None => loop {
                let length = u64::from_str_radix(&self.line()?, 16)?;
                self.read(length)?;
                self.line()?;
                if length == 0 {
                    break;
                }
            },
        }
        let (time, body) = (start.elapsed(), str::from_utf8(&self.body)?);
        ensure!(status.contains(" 200 "), "{target}: {status}: {body:.300}");
        Ok((body, time))
    }

    /// Returns when it began to send.
    pub fn send(&mut self, target: &str) -> anyhow::Result<Instant> {
        let target = target.replace(' ', "+").replace('>', "%3E").replace('<', "%3C");
        let request = format!("GET {target} HTTP/1.1\r\nhost: bench\r\nauthorization: Bearer {}\r\n\r\n", self.token);
        let start = Instant::now();
        self.socket.get_mut().write_all(request.as_bytes())?;
        Ok(start)
    }

    fn line(&mut self) -> anyhow::Result<String> {
        let mut line = String::new();
        self.socket.read_line(&mut line)?;
        line.truncate(line.trim_end().len());
        Ok(line)
    }

    fn read(&mut self, length: u64) -> anyhow::Result<()> {
        self.socket.by_ref().take(length).read_to_end(&mut self.body)?;
        Ok(())
    }
}
