//! The teacher's verdicts beside the tree's. They are a run of their own, in a folder within the tree's.

use soundwood_agents::Teacher;

use super::{Out, Run};
use crate::experiment::Subject;
use crate::files::{RESULT, TEACHER_PROOFS};
use crate::results::{Currency, TeacherResult};
use crate::{Control, Error, Experiment};

impl Experiment {
    /// The same experiment about `teacher` itself.
    fn about(&self, teacher: Option<Teacher>) -> Self {
        let mut about = self.given(None, teacher);
        about.settings.verify.subject = Some(Subject::Teacher);
        about
    }
}

impl Run {
    /// Verifies `teacher` too, if the experiment is about both.
    pub(super) fn compare(
        &mut self,
        teacher: Option<Teacher>,
        control: &Control,
    ) -> Result<(), Error> {
        let is_asked = self.experiment.settings.verify.subject == Some(Subject::Both);
        let Some(teacher) = teacher.filter(|_| is_asked) else {
            return Ok(());
        };
        let parameters = teacher.network().map(|network| network.parameters());
        let about = self.experiment.about(Some(teacher));
        let folder = self
            .folder
            .as_ref()
            .map(|folder| folder.join(TEACHER_PROOFS));
        let is_same = |saved: Self| saved.resumed_by(&about).is_some();
        let out = match &folder {
            None => Out::Nowhere,
            Some(folder) if !folder.join(RESULT).exists() => Out::At(folder),
            Some(folder) if Self::read(folder).is_ok_and(is_same) => Out::Resume(folder),
            Some(folder) => {
                std::fs::remove_dir_all(folder).map_err(Error::at(folder))?;
                Out::At(folder)
            }
        };
        control.begin("verifying the teacher", None);
        let properties = super::verify(&about, out, &control.quiet())?
            .result
            .properties;
        self.result.teacher = Some(TeacherResult {
            parameters,
            properties,
        });
        Ok(())
    }

    /// Drops the teacher's verdicts if any is about other files. The run may have left its teacher behind.
    pub(super) fn drop_stale_comparison(&mut self) {
        let is_stale = |saved: &mut TeacherResult| {
            let digests = self
                .experiment
                .about(None)
                .digests(None, self.teacher.as_ref());
            saved
                .properties
                .iter()
                .any(|verdict| match digests.currency(verdict) {
                    Currency::OtherPolicy => self.teacher.is_some(),
                    currency => currency.is_stale(),
                })
        };
        self.result.teacher.take_if(is_stale);
    }
}
