//! Whether code runs on the fleet, what to build for, and what a driver would do.

use gpucensus_model::{
    DriverVersion, Filter,
    run::{Job, targets::Coverage},
};
use jiff::Timestamp;

use super::{Service, past::Moment};
use crate::{
    Error,
    query::{
        Cost,
        run::{self, CanRun, Groups},
    },
};

impl Service {
    pub async fn can_run(&self, job: Job, filter: Filter, at: Option<Timestamp>) -> Result<CanRun, Error> {
        let mut answer = self
            .ask(Moment::of(&filter, at), cost(&filter), move |snapshot| run::can_run(snapshot, &filter, &job))
            .await?;
        self.complete(&mut answer.notes, at);
        Ok(answer)
    }

    pub async fn targets(&self, coverage: Coverage, filter: Filter, at: Option<Timestamp>) -> Result<Groups, Error> {
        let mut answer = self
            .ask(Moment::of(&filter, at), cost(&filter), move |snapshot| run::targets(snapshot, &filter, coverage))
            .await?;
        self.complete(&mut answer.notes, at);
        Ok(answer)
    }

    pub async fn plan_driver(
        &self,
        wanted: DriverVersion,
        filter: Filter,
        at: Option<Timestamp>,
    ) -> Result<Groups, Error> {
        let day = self.day(at);
        let mut answer = self
            .ask(Moment::of(&filter, at), cost(&filter), move |it| run::plan_driver(it, &filter, wanted, day))
            .await??;
        self.complete(&mut answer.notes, at);
        Ok(answer)
    }
}

fn cost(filter: &Filter) -> Cost {
    Cost::of_filter(filter) + Cost::CARDS + Cost::MODERATE
}
