//! A connection whose calls end in time, and that comes back after a failure.
//!
//! The driver blocks with no limit if a server hangs, and panics inside an async runtime. So it is
//! only touched on the threads of a pool. A call that takes too long is left there with its
//! connection, and the next makes a new one.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use postgres::Client;
use shiftwork_blocking_queue::{ArrayQueue, BlockingQueue, Queue};
use shiftwork_jobs::StoreError;
use shiftwork_pool::ThreadPool;

use crate::Fallible;

pub(crate) const PATIENCE: Duration = Duration::from_secs(5);

/// How long a call waits for this process's earlier ones.
const WAIT_FOR_TURN: Duration = Duration::from_secs(3);

/// Calls that hang keep a thread each, until the server or the system ends their connections.
const MOST_THREADS: usize = 64;

const THREAD_KEEP_ALIVE: Duration = Duration::from_secs(10);

/// Callers take turns, so that one connection serves them all. Whoever has popped the parts has it.
pub(crate) struct Connection(ArrayQueue<(ThreadPool, Arc<Clients>)>);

struct Clients {
    connect: Box<dyn Fn() -> Fallible<Client> + Send + Sync>,
    idle: Mutex<Option<Client>>,
}

impl Connection {
    pub(crate) fn new(connect: impl Fn() -> Fallible<Client> + Send + Sync + 'static) -> Self {
        let pool = ThreadPool::builder().name("jobs-postgres").keep_alive(THREAD_KEEP_ALIVE);
        let pool = pool.core_threads(0).max_threads(MOST_THREADS).build();
        let clients = Arc::new(Clients { connect: Box::new(connect), idle: Mutex::default() });
        let turn = ArrayQueue::new(1);
        _ = turn.try_push((pool.expect("the settings are valid"), clients));
        Self(turn)
    }

    pub(crate) fn call<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Client) -> Fallible<T> + Send + 'static,
    ) -> Result<T, StoreError> {
        self.on_pool(move |clients| {
            let idle = lock(&clients.idle).take();
            clients.with(idle, work)
        })
    }

    /// For work that may be done twice. An idle connection may have been closed long ago, by a
    /// restart or a firewall, and that is no failure of the store.
    pub(crate) fn read<T: Send + 'static>(
        &self,
        work: impl Fn(&mut Client) -> Fallible<T> + Send + 'static,
    ) -> Result<T, StoreError> {
        self.on_pool(move |clients| {
            let idle = lock(&clients.idle).take();
            let first_try = idle.and_then(|idle| clients.with(Some(idle), &work).ok());
            first_try.map_or_else(|| clients.with(None, &work), Ok)
        })
    }

    fn on_pool<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Clients) -> Fallible<T> + Send + 'static,
    ) -> Result<T, StoreError> {
        let answer = || -> Fallible<T> {
            let turn = self.0.pop_timeout(WAIT_FOR_TURN);
            let (pool, clients) = turn.map_err(|_| "it is busy with earlier calls")?;
            let inner = Arc::clone(&clients);
            let task = pool.submit(move || work(&inner)).map_err(|it| it.to_string());
            let answer = task.map(|task| task.cancel_on_drop().join_timeout(PATIENCE).ok());
            _ = self.0.try_push((pool, clients));
            answer?.ok_or(format!("no answer in {PATIENCE:?}"))?.map_err(|it| it.to_string())?
        };
        answer().map_err(|cause| StoreError::new("cannot use PostgreSQL", cause))
    }
}

impl Clients {
    /// A connection is kept only after a success, since it may lead to a server that has been demoted.
    fn with<T>(
        &self,
        idle: Option<Client>,
        work: impl FnOnce(&mut Client) -> Fallible<T>,
    ) -> Fallible<T> {
        let mut client = idle.map_or_else(&self.connect, Ok)?;
        let answer = work(&mut client)?;
        // A call that was given up on finds another connection here, and closes that unlocked.
        let other = lock(&self.idle).replace(client);
        drop(other);
        Ok(answer)
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        // Closing a connection blocks in the driver too, so the last owner must be on the pool.
        let Ok((pool, clients)) = self.0.try_pop() else { return };
        _ = pool.execute(move || drop(clients));
        pool.detach();
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
