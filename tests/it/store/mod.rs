//! The store on disk and in Redis.

mod disk;
mod earlier;
mod redis;
