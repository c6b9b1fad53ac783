//! A member of a zip file that can be sought in, in little memory.
//!
//! An ELF file's section table is at its end, and deflate only goes forwards. So the member keeps the last few chunks
//! that it unpacked, and unpacks again from the start to reach anything before them.

use std::{
    collections::VecDeque,
    fs::File,
    io::{self, ErrorKind, Read, Seek, SeekFrom},
    os::unix::fs::FileExt,
};

use flate2::{Crc, read::DeflateDecoder};
use zip::{CompressionMethod, read::ZipFile};

use super::Progress;

const CHUNK_BYTES: u64 = 256 << 10;
const CHUNKS_KEPT: usize = 32;

pub struct Member<'a> {
    packed: Packed<'a>,
    deflated: bool,
    size: u64,
    /// What the checksum should be and what it is so far, until the first pass has found them equal.
    check: Option<(u32, Crc)>,
    unpacker: Box<dyn Read + 'a>,
    /// The chunks before `unpacked`, oldest first.
    chunks: VecDeque<Vec<u8>>,
    unpacked: u64,
    position: u64,
    progress: &'a dyn Progress,
}

/// A part of a file, read without moving the file's own position.
#[derive(Clone, Copy)]
struct Packed<'a> {
    file: &'a File,
    offset: u64,
    length: u64,
}

impl<'a> Packed<'a> {
    fn unpacker(self, deflated: bool) -> Box<dyn Read + 'a> {
        if deflated { Box::new(DeflateDecoder::new(self.take(self.length))) } else { Box::new(self.take(self.length)) }
    }
}

impl Read for Packed<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.file.read_at(buffer, self.offset).inspect(|&count| self.offset += count as u64)
    }
}

impl<'a> Member<'a> {
    pub fn new(file: &'a File, entry: &ZipFile<'_, impl Read>, progress: &'a dyn Progress) -> io::Result<Self> {
        let offset = entry.data_start().ok_or(ErrorKind::InvalidData)?;
        let packed = Packed { file, offset, length: entry.compressed_size() };
        let deflated = entry.compression() != CompressionMethod::Stored;
        Ok(Self {
            packed,
            deflated,
            size: entry.size(),
            check: Some((entry.crc32(), Crc::new())),
            unpacker: packed.unpacker(deflated),
            chunks: VecDeque::new(),
            unpacked: 0,
            position: 0,
            progress,
        })
    }

    /// Finishes the first pass, and compares the checksum.
    pub fn verify(&mut self) -> io::Result<()> {
        while self.check.is_some() && self.unpacked < self.size {
            self.unpack_chunk()?;
        }
        if self.check.as_ref().is_some_and(|(expected, crc)| crc.sum() != *expected) {
            return Err(io::Error::new(ErrorKind::InvalidData, "its checksum is wrong"));
        }
        self.check = None;
        Ok(())
    }

    fn unpack_chunk(&mut self) -> io::Result<()> {
        let oldest = if self.chunks.len() == CHUNKS_KEPT { self.chunks.pop_front() } else { None };
        let mut chunk = oldest.unwrap_or_default();
        chunk.resize(CHUNK_BYTES.min(self.size - self.unpacked) as usize, 0);
        self.unpacker.read_exact(&mut chunk)?;
        if let Some((_, crc)) = &mut self.check {
            crc.update(&chunk);
        }
        self.unpacked += chunk.len() as u64;
        self.progress.advance(chunk.len() as u64);
        self.chunks.push_back(chunk);
        Ok(())
    }

    fn first_chunk_kept(&self) -> u64 {
        self.unpacked.div_ceil(CHUNK_BYTES) - self.chunks.len() as u64
    }
}

impl Read for Member<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.position >= self.size {
            return Ok(0);
        }
        let wanted = self.position / CHUNK_BYTES;
        if wanted < self.first_chunk_kept() {
            self.verify()?;
            (self.unpacker, self.unpacked) = (self.packed.unpacker(self.deflated), 0);
            self.chunks.clear();
        }
        while self.unpacked <= self.position {
            self.unpack_chunk()?;
        }
        let chunk = &self.chunks[(wanted - self.first_chunk_kept()) as usize];
        let count = (&chunk[(self.position % CHUNK_BYTES) as usize..]).read(buffer)?;
        self.position += count as u64;
        Ok(count)
    }
}

impl Seek for Member<'_> {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        let position = match to {
            SeekFrom::Start(offset) => Some(offset),
            SeekFrom::End(delta) => self.size.checked_add_signed(delta),
            SeekFrom::Current(delta) => self.position.checked_add_signed(delta),
        };
        self.position = position.ok_or(ErrorKind::InvalidInput)?;
        Ok(self.position)
    }
}
