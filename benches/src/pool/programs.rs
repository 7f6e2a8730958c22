//! Whole programs on real files, with default settings. Ours are the manual's recipes.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Instant;
use std::{env, iter, process};

use miniz_oxide::deflate::compress_to_vec;
use miniz_oxide::inflate::decompress_to_vec;
use rayon::iter::{IntoParallelIterator, ParallelIterator};
use shiftwork_pool::{ThreadPool, TryScope};

use crate::row::{Row, Target};

const FILES: u64 = 30_000;
const BLOCK: usize = 128 << 10;
const BLOCKS: usize = 256;

pub(super) fn rows() -> Vec<Row> {
    let row = |name, title| Row::new(name, title, "ms", Target::Lead(0.95)).time_limit(20);
    vec![
        row("pool/programs/du", "`du` over 30,000 files, a scoped task for each")
            .ours(|| time_du(our_du))
            .peer("rayon", || time_du(rayon_du)),
        row("pool/programs/pipeline", "Read, compress and write 32 MB in order")
            .ours(|| time_pipeline(our_pipeline))
            .peer("rayon", || time_pipeline(rayon_pipeline)),
    ]
}

/// A folder beside this program, which the first sample fills.
fn fixture(name: &str, fill: impl FnOnce(&Path) -> io::Result<()>) -> PathBuf {
    let path = env::current_exe().unwrap().with_file_name(name);
    if !path.exists() {
        let unfinished = path.with_extension(process::id().to_string());
        fs::create_dir(&unfinished).and_then(|()| fill(&unfinished)).unwrap();
        fs::rename(unfinished, &path).unwrap();
    }
    path
}

fn milliseconds<R>(program: impl FnOnce() -> R) -> (f64, R) {
    let start = Instant::now();
    let result = program();
    (start.elapsed().as_secs_f64() * 1e3, result)
}

fn time_du(du: fn(PathBuf, &AtomicU64)) -> f64 {
    let root = fixture("bench-tree", |root| {
        (0..FILES).try_for_each(|n| {
            let folder = root.join(format!("{}/{}/{}", n % 10, n / 10 % 10, n / 100 % 15));
            fs::create_dir_all(&folder)?;
            File::create(folder.join(n.to_string()))?.set_len(n)
        })
    });
    let bytes = AtomicU64::new(0);
    let (time, ()) = milliseconds(|| du(root, &bytes));
    assert_eq!(bytes.into_inner(), (0..FILES).sum());
    time
}

/// Adds a file's size to `bytes`, or calls `visit` with each entry of a folder.
fn look_at(path: &Path, bytes: &AtomicU64, visit: impl Fn(PathBuf)) -> io::Result<()> {
    let metadata = fs::symlink_metadata(path)?;
    if metadata.is_dir() {
        return fs::read_dir(path)?.try_for_each(|entry| entry.map(|entry| visit(entry.path())));
    }
    bytes.fetch_add(metadata.len(), Relaxed);
    Ok(())
}

fn our_du(root: PathBuf, bytes: &AtomicU64) {
    fn visit<'s>(scope: &'s TryScope<'s, '_, io::Error>, path: PathBuf, bytes: &'s AtomicU64) {
        scope.execute(move || look_at(&path, bytes, |child| visit(scope, child, bytes)));
    }
    let pool = ThreadPool::builder().build().unwrap();
    let walked = pool.try_scope(|scope| {
        visit(scope, root, bytes);
        Ok(())
    });
    walked.unwrap().unwrap();
}

fn rayon_du(root: PathBuf, bytes: &AtomicU64) {
    fn visit<'s>(scope: &rayon::Scope<'s>, path: PathBuf, bytes: &'s AtomicU64) {
        scope
            .spawn(move |scope| look_at(&path, bytes, |child| visit(scope, child, bytes)).unwrap());
    }
    rayon::scope(|scope| visit(scope, root, bytes));
}

fn time_pipeline(pipeline: fn(File, &mut File)) -> f64 {
    let folder = fixture("bench-text", |folder| {
        let mut random = fastrand::Rng::with_seed(1);
        let words = Vec::from_iter((0..4_096).map(|_| format!("{:x} ", random.u32(..))));
        let text = iter::repeat_with(|| &words[random.usize(..words.len())]);
        let text = Vec::from_iter(text.flat_map(|word| word.bytes()).take(BLOCKS * BLOCK));
        fs::write(folder.join("plain"), text)
    });
    let (plain, packed) = (folder.join("plain"), folder.join("packed"));
    let (input, mut output) = (File::open(&plain).unwrap(), File::create(&packed).unwrap());
    let (time, ()) = milliseconds(|| pipeline(input, &mut output));

    let (packed, mut unpacked) = (fs::read(packed).unwrap(), Vec::new());
    let mut rest = &packed[..];
    while let Some((length, tail)) = rest.split_first_chunk() {
        let block;
        (block, rest) = tail.split_at(u32::from_le_bytes(*length) as usize);
        unpacked.extend(decompress_to_vec(block).unwrap());
    }
    assert!(unpacked == fs::read(plain).unwrap(), "the blocks are not the input, in order");
    time
}

fn blocks(input: File) -> impl Iterator<Item = Vec<u8>> {
    iter::from_fn(move || {
        let mut block = Vec::with_capacity(BLOCK);
        (&input).take(BLOCK as u64).read_to_end(&mut block).unwrap();
        Some(block).filter(|block| !block.is_empty())
    })
}

/// The block, compressed, behind its length.
fn pack(block: Vec<u8>) -> Vec<u8> {
    let packed = compress_to_vec(&block, 3);
    [&(packed.len() as u32).to_le_bytes()[..], &packed].concat()
}

fn our_pipeline(input: File, output: &mut File) {
    let pool = ThreadPool::builder().build().unwrap();
    pool.map(blocks(input), pack).for_each(|block| output.write_all(&block.unwrap()).unwrap());
}

/// rayon keeps order only within a collection, so bounded memory means going round by round.
fn rayon_pipeline(input: File, output: &mut File) {
    let (mut blocks, round) = (blocks(input).peekable(), 8 * rayon::current_num_threads());
    while blocks.peek().is_some() {
        let plain = Vec::from_iter(blocks.by_ref().take(round));
        let packed: Vec<_> = plain.into_par_iter().map(pack).collect();
        packed.iter().for_each(|block| output.write_all(block).unwrap());
    }
}
