//! Lets the work on a request tell that request's record what it does, even after the request has ended.

use std::sync::Arc;

use crate::domain::activity::{CallKind, OwnCall, Payer, Stage};

pub enum Activity {
    Entered(Stage),
    Called(OwnCall),
}

/// The default tells nobody.
#[derive(Clone, Default)]
pub struct Observer(Option<Arc<dyn Fn(Activity) + Send + Sync>>);

impl Observer {
    pub fn new(observe: impl Fn(Activity) + Send + Sync + 'static) -> Self {
        Self(Some(Arc::new(observe)))
    }

    pub fn enter(&self, stage: Stage) {
        self.tell(Activity::Entered(stage));
    }

    pub fn count(&self, kind: CallKind, payer: Payer) {
        self.tell(Activity::Called(OwnCall { kind, payer }));
    }

    fn tell(&self, activity: Activity) {
        if let Some(observe) = &self.0 {
            observe(activity);
        }
    }
}
