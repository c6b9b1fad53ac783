//! A webhook on loopback, which keeps what is posted to it.

use std::{
    io::{self, BufRead, BufReader, Read, Write},
    net::{TcpListener, TcpStream},
    sync::{Arc, Mutex},
    thread,
};

use serde_json::Value as Json;

use crate::wait_for;

pub struct Receiver {
    /// Its path is the secret.
    pub url: String,
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
struct State {
    /// The status line's end and any headers; `None` takes the message.
    refusal: Option<String>,
    taken: Vec<Json>,
    refused: Vec<Json>,
}

impl Receiver {
    pub const SECRET: &str = "T0PSECRET";

    pub fn start() -> Self {
        let (listener, state) = (TcpListener::bind("127.0.0.1:0").unwrap(), Arc::<Mutex<State>>::default());
        let (url, shared) =
            (format!("http://{}/hooks/{}", listener.local_addr().unwrap(), Self::SECRET), Arc::clone(&state));
        // A collector that is killed leaves a request half sent.
        thread::spawn(move || listener.incoming().flatten().for_each(|socket| drop(serve(socket, &shared))));
        Self { url, state }
    }

    /// Such as `503 Unavailable`.
    pub fn refuse_with(&self, refusal: Option<&str>) {
        self.state.lock().unwrap().refusal = refusal.map(String::from);
    }

    pub fn messages(&self) -> Vec<Json> {
        self.state.lock().unwrap().taken.clone()
    }

    pub fn refused(&self) -> Vec<Json> {
        self.state.lock().unwrap().refused.clone()
    }

    /// Waits for the message with this number, counted from 1.
    #[track_caller]
    pub fn message(&self, number: usize) -> Json {
        wait_for("a notification", || self.messages().get(number - 1).cloned())
    }
}

fn serve(socket: TcpStream, state: &Mutex<State>) -> io::Result<()> {
    let (mut reader, mut length) = (BufReader::new(&socket), 0);
    for line in reader.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty()) {
        length = line.to_lowercase().strip_prefix("content-length: ").and_then(|it| it.parse().ok()).unwrap_or(length);
    }
    let message = serde_json::from_reader(reader.take(length))?;
    let mut state = state.lock().unwrap();
    match state.refusal {
        Some(_) => state.refused.push(message),
        None => state.taken.push(message),
    }
    let status = state.refusal.as_deref().unwrap_or("200 OK");
    write!(&socket, "HTTP/1.1 {status}\r\ncontent-length: 0\r\nconnection: close\r\n\r\n")
}
