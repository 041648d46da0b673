//! The Redis or Valkey backend, for replicas on several machines. Keys are `pixgate:v1:NAMESPACE:DIGEST`.
//!
//! A value's checksum is under its key plus `:sum`, and a value with a wrong checksum counts as absent.

use std::{
    io,
    sync::Mutex,
    time::{Duration, Instant},
};

use bytes::Bytes;
use redis::{
    Client, FromRedisValue, Pipeline, RedisError,
    aio::{ConnectionManager, ConnectionManagerConfig},
    pipe,
};

use super::{FORMAT, Key, Namespace, Retention, checksum, earlier};
use crate::util::sync::lock;

const TIMEOUT: Duration = Duration::from_secs(2);

/// After a timeout, commands fail at once for this long, so that not every request waits for its own timeout.
const PAUSE_AFTER_TIMEOUT: Duration = Duration::from_secs(5);

pub struct Redis {
    client: Client,
    connection: Mutex<ConnectionManager>,
    retention: Retention,
    timed_out: Mutex<Option<Instant>>,
}

impl Redis {
    pub fn new(url: &str, retention: Retention) -> io::Result<Self> {
        let client = Client::open(url).map_err(io::Error::other)?;
        Ok(Self { connection: connection(&client)?.into(), client, retention, timed_out: Mutex::new(None) })
    }

    pub async fn get(&self, key: Key) -> io::Result<Option<Bytes>> {
        let mut commands = pipe();
        commands.atomic().cmd("MGET").arg(&names(key));
        // Reading a value renews its expiry, except for mutable values, which expire a fixed time after they were written.
        if !key.namespace.is_mutable() {
            self.renew_expiry(&mut commands, key);
        }
        let ([value, sum],): ([Option<Vec<u8>>; 2],) = self.query(&commands).await?;
        let is_intact = |value: &Vec<u8>| earlier::is_intact_in_redis(sum.as_deref(), checksum(key, value));
        Ok(value.filter(is_intact).map(Bytes::from))
    }

    pub async fn add(&self, key: Key, value: Bytes) -> io::Result<Bytes> {
        let (written,): (bool,) = self.query(&self.write_commands("MSETNX", key, &value)).await?;
        if written {
            return Ok(value);
        }
        // The first write wins, unless its value is damaged, or has been evicted without its checksum.
        match self.get(key).await? {
            Some(first) => Ok(first),
            None => self.set(key, Some(value.clone())).await.map(|()| value),
        }
    }

    pub async fn swap(&self, key: Key, old: Bytes, new: Bytes) -> io::Result<bool> {
        const SCRIPT: &str = "if redis.call('GET', KEYS[1]) ~= ARGV[1] then return 0 end \
            redis.call('MSET', KEYS[1], ARGV[2], KEYS[2], ARGV[3]) return 1";
        let mut commands = pipe();
        commands
            .cmd("EVAL")
            .arg(SCRIPT)
            .arg(2)
            .arg(&names(key))
            .arg(&*old)
            .arg(&*new)
            .arg(checksum(key, &new).as_slice());
        self.renew_expiry(&mut commands, key);
        self.query(&commands).await.map(|(swapped,)| swapped)
    }

    pub async fn touch_or_add(&self, key: Key, value: Bytes) -> io::Result<()> {
        match self.get(key).await? {
            Some(_) => Ok(()),
            None => self.add(key, value).await.map(drop),
        }
    }

    pub async fn set(&self, key: Key, value: Option<Bytes>) -> io::Result<()> {
        match value {
            Some(value) => self.query(&self.write_commands("MSET", key, &value)).await,
            None => self.query(pipe().cmd("DEL").arg(&names(key))).await,
        }
    }

    pub async fn index(&self, namespace: Namespace) -> io::Result<Vec<(Key, u64)>> {
        let prefix = prefix(namespace);
        let mut cursor = 0_u64;
        let mut index = Vec::new();
        loop {
            let mut scan = pipe();
            scan.cmd("SCAN").arg(cursor).arg("MATCH").arg(format!("{prefix}*")).arg("COUNT").arg(1000);
            let ((next, names),): ((u64, Vec<String>),) = self.query(&scan).await?;
            for name in names {
                let Some(digest) = name.strip_prefix(&prefix).and_then(|hex| hex.parse().ok()) else { continue };
                let (bytes,) = self.query(pipe().cmd("STRLEN").arg(&name)).await?;
                index.push((namespace.key(digest), bytes));
            }
            cursor = next;
            if cursor == 0 {
                return Ok(index);
            }
        }
    }

    /// Returns a transaction that writes a value and its checksum with `command`.
    fn write_commands(&self, command: &str, key: Key, value: &[u8]) -> Pipeline {
        let [value_name, sum_name] = names(key);
        let mut commands = pipe();
        commands.atomic().cmd(command).arg(value_name).arg(value).arg(sum_name).arg(checksum(key, value).as_slice());
        self.renew_expiry(&mut commands, key);
        commands
    }

    fn renew_expiry(&self, commands: &mut Pipeline, key: Key) {
        let Some(max_idle) = self.retention.max_idle(key.namespace) else { return };
        for name in names(key) {
            commands.cmd("EXPIRE").arg(name).arg(max_idle.as_secs().max(1)).ignore();
        }
    }

    async fn query<T: FromRedisValue>(&self, commands: &Pipeline) -> io::Result<T> {
        if lock(&self.timed_out).is_some_and(|at| at.elapsed() < PAUSE_AFTER_TIMEOUT) {
            return Err(io::Error::new(io::ErrorKind::TimedOut, "Redis does not answer"));
        }
        let mut result = self.attempt(commands).await?;
        // The client notices a closed connection only when a command fails, so we retry once. All our commands are safe
        // to repeat.
        if result.as_ref().is_err_and(|error| !error.is_timeout()) {
            result = self.attempt(commands).await?;
        }
        if result.as_ref().is_err_and(RedisError::is_timeout) {
            *lock(&self.timed_out) = Some(Instant::now());
        }
        result.map_err(|error| io::Error::other(format!("Redis: {error}")))
    }

    /// Replaces the connection after any error. `ConnectionManager` would keep one with a refused login, a silent
    /// socket or a demoted primary.
    async fn attempt<T: FromRedisValue>(&self, commands: &Pipeline) -> io::Result<Result<T, RedisError>> {
        let mut current = lock(&self.connection).clone();
        let result = commands.query_async(&mut current).await;
        if result.is_err() {
            *lock(&self.connection) = connection(&self.client)?;
        }
        Ok(result)
    }
}

/// The connection is made by the first command. It is not retried, because a request is waiting.
fn connection(client: &Client) -> io::Result<ConnectionManager> {
    let config = ConnectionManagerConfig::new()
        .set_number_of_retries(0)
        .set_connection_timeout(Some(TIMEOUT))
        .set_response_timeout(Some(TIMEOUT));
    ConnectionManager::new_lazy_with_config(client.clone(), config).map_err(io::Error::other)
}

/// Returns the Redis keys of a value and of its checksum.
fn names(key: Key) -> [String; 2] {
    ["", ":sum"].map(|suffix| format!("{}{}{suffix}", prefix(key.namespace), key.digest))
}

fn prefix(namespace: Namespace) -> String {
    format!("pixgate:{FORMAT}:{}:", namespace.name())
}
