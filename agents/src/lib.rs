//! The learners of soundwood: DQN and VIPER.
